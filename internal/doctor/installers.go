package doctor

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/muster/internal/display"
	"example.com/muster/internal/netpath"
	"example.com/muster/machine"
)

// installFiles returns the files from which spec installs Salt.
func installFiles(spec machine.Spec) (files []machine.InstallFile) {
	if system := spec.Guest.SystemSettings(); system != nil {
		files = system.InstallFiles()
	}
	return slices.DeleteFunc(files, func(file machine.InstallFile) bool { return file.Path == "" && file.URL == "" })
}

// checkInstallers makes one check of each installer, for all profiles that use it.
func (e *examination) checkInstallers(profiles []profile) {
	users := map[string][]machine.Spec{}
	for _, p := range profiles {
		var names []string
		for _, file := range installFiles(p.spec) {
			// A query may hold a token.
			address, _, _ := strings.Cut(file.URL, "?")
			names = append(names, file.Path+address)
		}
		if name := strings.Join(names, ", "); name != "" && p.spec.Deploy {
			users[name] = append(users[name], p.spec)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		e.afterWithDeadline("installer "+name, nil, outOfTime(), func() machine.Check { return e.checkInstaller(users[name]) })
	}
}

func (e *examination) checkInstaller(users []machine.Spec) machine.Check {
	var warnings []string
	for _, spec := range users {
		more, err := e.CheckInstaller(spec)
		if err != nil {
			return failed(err)
		}
		warnings = appendNew(warnings, more...)
	}
	if address := installFiles(users[0])[0].URL; address != "" {
		return warned(checkURL(e.ctx, address), warnings)
	}
	return warned(machine.Passed("readable, and fit for the %s using it", display.Count(len(users), "profile")), warnings)
}

// checkURL fails only if the server says that it has no such file. The guest downloads it, so
// a worker need not be able to.
func checkURL(ctx context.Context, address string) machine.Check {
	ctx, cancel := context.WithTimeout(ctx, netpath.DefaultTimeout)
	defer cancel()
	var response *http.Response
	// Not HEAD, which a signed address does not cover.
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err == nil {
		request.Header.Set("Range", "bytes=0-0")
		request.Close = true
		response, err = new(http.Client).Do(request)
	}
	if err != nil {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		return machine.Unchecked("guests download it, and it cannot be tried from here (in the Helm chart, %s): %v", netpath.InstallerPeer, err)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK, http.StatusPartialContent:
		return machine.Passed("the server has it; guests download it themselves")
	case http.StatusNotFound, http.StatusGone:
		return machine.ConfigurationFault.Failed("the server answers HTTP "+response.Status+" for "+request.URL.Path, "Correct the address in the profile.")
	}
	return machine.Unchecked("guests download it, and the server answers this host with HTTP %d", response.StatusCode)
}
