// Package doctor checks all that a worker needs, from where it runs: secrets,
// hypervisors, masters and installers. It changes nothing.
package doctor

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/saltyaml"
	"example.com/muster/internal/secrets"
	"example.com/muster/machine"
)

// Secrets resolves references.
type Secrets interface {
	Resolve(context.Context, machine.SecretRef) (string, error)
	// Check says why a reference cannot be resolved.
	Check(context.Context, machine.SecretRef) error
	// Setting reads a setting that is no secret, and is written as a reference.
	Setting(context.Context, machine.SecretRef) (*saltyaml.Node, error)
}

// Doctor examines a site. It is safe for concurrent use.
type Doctor struct {
	// Load reads the configuration as it is now.
	Load    func() (*cloudconfig.Config, error)
	Secrets Secrets
	// Drivers has each hypervisor driver under its name in a provider.
	Drivers map[string]Driver
	// CheckInstaller judges the installer of a spec that deploys a minion.
	CheckInstaller func(machine.Spec) (warnings []string, err error)
	// InjectedDir, if set, must have been filled by Vault's injector.
	InjectedDir string
	// LogOut, if set, is called as an examination ends. Without it, a login to Vault
	// outlives the examination, as a worker's does.
	LogOut func()

	accounts accounts
}

// WorkerInfo names this host and the providers' own task queues. A configuration that
// cannot be read has none, and is for Examine to report.
func (d *Doctor) Roster() machine.WorkerInfo {
	var roster machine.WorkerInfo
	roster.Host, _ = os.Hostname() // only for show
	if config, err := d.Load(); err == nil {
		referrals, _ := config.ProviderSpecsOn(func(string) bool { return false })
		for _, referral := range referrals {
			roster.Queues = appendNew(roster.Queues, referral.TaskQueue)
		}
	}
	return roster
}

// Examine checks, all at once, what a worker needs for those task queues, or with
// none for every provider. It returns when limit has passed, at the latest.
func (d *Doctor) Examine(ctx context.Context, limit time.Duration, queues ...string) []machine.Check {
	ctx, cancel := context.WithTimeout(ctx, limit-closingTime)
	defer cancel()
	e := newExam(ctx, d)
	defer e.close()

	// The layout reads files, and nothing interrupts a call to a mount that hangs.
	e.reading = "the configuration"
	laidOut := inBackground(func() { e.layOut(queues) })
	select {
	case <-laidOut:
	case <-ctx.Done():
		select {
		case <-laidOut:
		case <-time.After(closingTime / 2): // one that waited for a setting goes on only now
			e.abandonLayout()
		}
	}
	return e.results()
}

// abandonLayout accounts for the checks that were never begun.
func (e *exam) abandonLayout() {
	var (
		reading string
		awaited *finding
	)
	e.locked(func() {
		reading = e.reading
		awaited = e.awaited
	})
	if awaited != nil && awaited.blame() != "" {
		e.note(siteCheck, machine.SkippedBecauseOf(awaited.blame()))
		return
	}
	e.note(filesCheck, machine.SilentFault.Failed("reading "+reading+" did not end in time",
		"Look for a mount that hangs, such as NFS, under the configuration folder and the installers, scripts and keys that it names."))
	e.note(siteCheck, machine.SkippedBecauseOf(filesCheck))
}

// layOut begins every check.
func (e *exam) layOut(queues []string) {
	if e.InjectedDir != "" && !secrets.HasFiles(e.InjectedDir) {
		e.standstill("injected files", machine.SecretFault.Failed(e.InjectedDir+" has no files", secrets.InjectorHint))
		return
	}
	config, err := e.Load()
	if err != nil {
		e.standstill(configurationCheck, machine.ConfigurationFault.Failed(err.Error(), correctFiles))
		return
	}
	e.config = config

	served := func(queue string) bool {
		return len(queues) == 0 || slices.Contains(queues, queue) || queue == "" && slices.Contains(queues, machine.SharedQueue)
	}
	e.checkSecrets(config.SecretRefsOn(served))
	e.config = config.With(e.setting)
	providers, problems := e.config.ProviderSpecsOn(served)
	files := e.note(configurationCheck, e.judgeFiles(providers, problems, queues))
	files.stopsWorker.Store(e.config.Problems() != nil)
	if problems != nil {
		e.note("providers with problems", machine.SkippedBecauseOf(files.blame()))
	}
	providers = slices.DeleteFunc(providers, machine.Spec.IsReferral)

	profiles := e.readProfiles(providers)
	e.locked(func() { e.reading = "the files of the providers and masters" })
	for _, provider := range providers {
		e.checkProvider(provider, profiles)
	}
	if len(providers) > 0 {
		e.checkMasters(providers[0].Masters, providers[0].Site != "", profiles)
	}
	e.checkInstallers(profiles)
	e.checkGuests(profiles)
}

// standstill notes a failure that leaves nothing to go by.
func (e *exam) standstill(name string, failure machine.Check) {
	e.note(name, failure).stopsWorker.Store(true)
	e.note(siteCheck, machine.SkippedBecauseOf(name))
}

const (
	configurationCheck = "configuration"
	filesCheck         = "files"
	siteCheck          = "site"
	correctFiles       = "Correct the files; `starter validate` judges them without the network."
)

func (e *exam) judgeFiles(providers []machine.Spec, problems error, queues []string) machine.Check {
	switch {
	case e.behind(problems) != "":
		return machine.SkippedBecauseOf(e.behind(problems))
	case problems != nil:
		return machine.ConfigurationFault.Failed(problems.Error(), correctFiles)
	case len(queues) > 0 && !slices.Contains(queues, machine.SharedQueue) && !slices.ContainsFunc(providers, func(p machine.Spec) bool { return !p.IsReferral() }):
		return machine.ConfigurationFault.Failed("no provider in "+e.config.Dir()+" has the task queue "+strings.Join(queues, " or "),
			"Correct the queue's name, or muster.task_queues, on every worker.")
	case len(providers) == 0:
		return machine.ConfigurationFault.Failed(e.config.Dir()+" has no provider with the driver proxmox or vmware",
			"Name salt-cloud's folder with -c, or add a provider to cloud.providers.d. For remote workers, set TEMPORAL_ADDRESS.")
	}
	check := machine.Passed("%s loads, and its providers and muster: block are valid", e.config.Dir())
	for _, provider := range providers {
		if provider.IsReferral() {
			check.Detail += "\nThe provider " + provider.Provider + " is left to the workers of the task queue " + provider.TaskQueue + "."
		}
	}
	return check
}
