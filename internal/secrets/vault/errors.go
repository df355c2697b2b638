package vault

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/vault/api"

	"example.com/muster/internal/tlsconfig"
	"example.com/muster/machine"
)

// slowRefusal is the time from which a refused Kubernetes login is put down to
// Vault's own wait for the API server. A true refusal takes milliseconds.
const slowRefusal = 8 * time.Second

// oneLine makes Vault's messages, or a proxy's page, fit into a failure.
func oneLine(messages []string) string {
	text := strings.Join(strings.Fields(strings.Join(messages, "; ")), " ")
	for _, preamble := range []string{"1 error occurred: ", "2 errors occurred: ", "* "} {
		text = strings.ReplaceAll(text, preamble, "")
	}
	return fmt.Sprintf("%.300s", text)
}

func isForbidden(err error) bool {
	refusal, ok := errors.AsType[*api.ResponseError](err)
	return ok && refusal.StatusCode == http.StatusForbidden
}

// isInvalidToken tells a dead token from a policy's denial, which is also a 403.
func isInvalidToken(err error) bool {
	refusal, ok := errors.AsType[*api.ResponseError](err)
	return ok && strings.Contains(oneLine(refusal.Errors), "invalid token")
}

// sortCommon judges what any call may meet. It returns Vault's answer instead if
// that is a refusal of this one call.
func (c *Client) sortCommon(err error) (*api.ResponseError, error) {
	if _, sorted := errors.AsType[*machine.Failure](err); sorted || err == nil {
		return nil, err
	}
	refusal, answered := errors.AsType[*api.ResponseError](err)
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	switch {
	case tlsconfig.Untrusted(err):
		return nil, machine.Fail(machine.TLSFailed, "the certificate of %s is not trusted: %v", c, err).
			WithRemedy("Set vault.server.verify to the path of its CA's certificate.")
	case !answered:
		return nil, c.unreachable(err).Retry()
	case refusal.StatusCode == http.StatusServiceUnavailable && strings.Contains(oneLine(refusal.Errors), "sealed"):
		return nil, machine.Fail(machine.VaultUnavailable, "%s is sealed", c).WithRemedy("Unseal it with `vault operator unseal`.").Retry()
	case refusal.StatusCode >= http.StatusInternalServerError, refusal.StatusCode == http.StatusTooManyRequests, refusal.StatusCode == http.StatusPreconditionFailed:
		return nil, machine.Fail(machine.VaultUnavailable, "%s answers HTTP %d: %s", c, refusal.StatusCode, said(refusal)).
			WithRemedy("Look at `vault status` and Vault's log.").Retry()
	}
	return refusal, nil
}

// said leaves out a page that is not Vault's, as it might repeat the request.
func said(refusal *api.ResponseError) string {
	if refusal.RawError {
		return "a page that is not Vault's JSON"
	}
	return oneLine(refusal.Errors)
}

func (c *Client) unreachable(err error) *machine.Failure {
	_, unknown := errors.AsType[*net.DNSError](err)
	if slow, ok := errors.AsType[net.Error](err); ok && slow.Timeout() && !unknown {
		return machine.Fail(machine.VaultUnavailable, "%s does not answer, as when a firewall or NetworkPolicy drops the connection", c).
			WithRemedy("Allow egress from the worker to that address and port. `starter doctor` gives the rule.")
	}
	return machine.Fail(machine.VaultUnavailable, "%s cannot be reached: %v", c, err).
		WithRemedy("Check vault.server.url, and that Vault is running. `starter doctor` tests the path.")
}

func (c *Client) sortRead(path string, err error) error {
	refusal, sorted := c.sortCommon(err)
	switch {
	case refusal == nil:
		return sorted
	case isInvalidToken(err):
		return machine.Fail(machine.VaultLoginFailed, "%s takes a token for invalid that it has just accepted", c).
			WithRemedy("Give the role or token a longer ttl, and no limit on its uses.")
	case isForbidden(err):
		return machine.Fail(machine.PermissionDenied, "the login to %s has no policy that may read %s, or there is no such mount", c, path).
			WithRemedy(`Check the path, and add it to a policy of the login with capabilities = ["read"]. For KV version 2 a policy has data/ after the mount.`)
	}
	return machine.Fail(machine.SecretMissing, "%s refuses to read %s, with HTTP %d: %s", c, path, refusal.StatusCode, said(refusal)).
		WithRemedy("Check vault.server.url, and that the path is in a KV engine.")
}

func (c *Client) sortLogin(err error, took time.Duration, credential string) error {
	refusal, sorted := c.sortCommon(err)
	if refusal == nil {
		return sorted
	}
	auth := c.settings.Auth
	why := said(refusal)
	if credential != "" {
		why = strings.ReplaceAll(why, credential, "********")
	}
	failure := machine.Fail(machine.VaultLoginFailed, "%s refused the %s login after %s: %s", c, auth.Method, took.Round(time.Millisecond), why)
	bare := why == "permission denied"
	switch {
	case auth.Method == machine.VaultToken:
		return failure.WithRemedy("The token has expired or was revoked. Give a new one, or use AppRole or Kubernetes login, which get their own.")
	case auth.Method == machine.VaultAppRole:
		return failure.WithRemedy("Check role_id, secret_id and approle_mount, and that the secret id is not used up or the role locked " +
			"(`vault read sys/locked-users`). A new secret_id is tried at once, and a wrong one again only after 16 minutes or more, or a restart, so that the role is not locked.")
	case bare && took >= slowRefusal:
		return machine.Fail(machine.VaultUnavailable, "%s; so slow a refusal means that Vault cannot reach the Kubernetes API server to review the token", failure.Message).
			WithRemedy("Allow egress from Vault to the API server's endpoint addresses and port, often 6443, and check kubernetes_host in auth/%s/config.", auth.Mount).Retry()
	case bare:
		return failure.WithRemedy("That is no proof of a bad token. Check kubernetes_mount, that Vault can reach the Kubernetes API server, "+
			"and that the reviewer token in auth/%s/config has the role system:auth-delegator. Vault's log has the cause.", auth.Mount)
	}
	return failure.WithRemedy("Make the service account, its namespace and the token's audience agree with `vault read auth/%s/role/%s`.", auth.Mount, auth.Role)
}
