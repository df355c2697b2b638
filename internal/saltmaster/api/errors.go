package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/tlsconfig"
	"example.com/muster/machine"
)

// transportError classifies the error of a request that got no complete answer.
func (r *route) transportError(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	switch {
	case tlsconfig.Untrusted(err):
		return machine.Fail(machine.TLSFailed, "the certificate of salt-api at %s is not trusted: %v", r.master.URL, err).
			WithRemedy("Under `muster: masters:`, set ca_file to the certificate of its CA and use a name from the " +
				"certificate in url, or set verify_ssl: False.")
	case errors.Is(err, http.ErrSchemeMismatch):
		return machine.Fail(machine.TLSFailed, "salt-api at %s speaks plain HTTP", r.master.URL).
			WithRemedy("Give rest_cherrypy an ssl_crt and an ssl_key, or begin url under `muster: masters:` with http://.")
	case errors.Is(err, context.DeadlineExceeded):
		return machine.Fail(machine.MasterUnreachable, "salt-api at %s gave no answer in %v", r.master.URL, r.timeout).
			WithRemedy("Check that salt-master is running, as salt-api hangs without it, and that no firewall " +
				"blocks the url under `muster: masters:`.").Retry()
	}
	return machine.Fail(machine.MasterUnreachable, "salt-api at %s cannot be reached: %v", r.master.URL, err).
		WithRemedy("Check that salt-api is running, and the scheme, host and port of url under `muster: masters:`.").Retry()
}

// statusError classifies an answer other than 200 and 401. said is the part of it that may
// be quoted.
func (r *route) statusError(answer reply, what, said string) error {
	seen := fmt.Sprintf("answered %s with HTTP %d", what, answer.status)
	if said != "" {
		seen += ": " + saltmaster.Quote(said)
	}
	switch status := answer.status; {
	case status == http.StatusBadRequest && strings.HasPrefix(r.master.URL, "http:") && bytes.Contains(answer.body, []byte("HTTPS")):
		return machine.Fail(machine.TLSFailed, "salt-api at %s speaks only HTTPS", r.master.URL).
			WithRemedy("Begin url under `muster: masters:` with https://.")
	case status == http.StatusForbidden:
		return machine.Fail(machine.MasterRefused, "salt-api at %s %s", r.master.URL, seen).
			WithRemedy("Allow this host in the master's `rest_cherrypy: api_acl`, and in any proxy before salt-api.")
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return machine.Fail(machine.MasterUnreachable, "salt-api at %s %s", r.master.URL, seen).
			WithRemedy("Check that salt-master and salt-api are running, and read their logs.").Retry()
	case status >= 300 && status < 400:
		return r.notSaltAPI("answered %s with a redirect (HTTP %d), which is never followed", what, status)
	}
	return r.notSaltAPI("%s", seen)
}

func (r *route) notSaltAPI(format string, args ...any) error {
	return machine.Fail(machine.MasterRefused, "the server at %s %s", r.master.URL, fmt.Sprintf(format, args...)).
		WithRemedy("Set url under `muster: masters:` to the address of salt-api's rest_cherrypy itself.")
}

func (r *route) closedError() error {
	return fmt.Errorf("the client for salt-api at %s is closed", r.master.URL)
}

func (r *route) loginRefused() error {
	return machine.Fail(machine.MasterLoginFailed, "salt-api at %s refused the login of %s with eauth %s",
		r.master.URL, r.master.Login.Username, r.master.EAuth).
		WithRemedy("Correct username, password (%s) or eauth under `muster: masters:`, and check that the master's "+
			"external_auth has that backend.", r.master.Login.Password)
}

func (r *route) clientDisabled(cmd command) error {
	return machine.Fail(machine.MasterRefused, "salt-api at %s has its client %s disabled, which %s needs", r.master.URL, cmd.Client, cmd.Function).
		WithRemedy("Add %s to netapi_enable_clients on the master, and restart salt-master and salt-api.", cmd.Client)
}

func (r *route) notPermitted(client string, functions ...string) *machine.Failure {
	target := "@" + client
	if strings.HasPrefix(client, "local") {
		target = "*"
	}
	line := fmt.Sprintf("- '%s': [%s]", target, strings.Join(functions, ", "))
	otherwise := ""
	if functions[0] == keyMaster {
		otherwise = " Or set `muster: site:`, which makes this function needless."
	}
	return machine.Fail(machine.PermissionDenied, "the master at %s does not let %s call %s",
		r.master.URL, r.master.Login.Username, strings.Join(functions, " or ")).
		WithRemedy("Add `%s` under `external_auth: %s: %s:` on the master, and restart salt-master and salt-api.%s",
			line, r.master.EAuth, r.master.Login.Username, otherwise)
}

// pageText returns the explanation in one of salt-api's HTML error pages.
func pageText(page []byte) string {
	if found := regexp.MustCompile(`(?s)<p>(.*?)</p>`).FindSubmatch(page); found != nil {
		return html.UnescapeString(string(found[1]))
	}
	return ""
}
