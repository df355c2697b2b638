// Package api is the route to a Salt master through salt-api.
//
// Start with New in client.go. login.go shares one login among all callers.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/secrets/rotation"
	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/internal/tlsconfig"
	"example.com/muster/machine"
)

const (
	// requestTimeout is needed because salt-api never answers while the master is down.
	requestTimeout = 30 * time.Second
	// maxReplySize holds the ids of some hundred thousand minions.
	maxReplySize = 16 << 20
	// maxRequests leaves most of salt-api's 100 threads to its other users.
	maxRequests = 32
	// idleTimeout is below salt-api's own 10 s, so that a connection is not
	// closed under a request.
	idleTimeout = 5 * time.Second
)

// Secrets looks up the account's password, at each login.
type Secrets interface {
	Resolve(context.Context, machine.SecretRef) (string, error)
}

// route is a saltmaster.Route whose callers share one login.
type route struct {
	master  machine.Master
	host    string
	secrets Secrets
	http    *http.Client
	timeout time.Duration
	// slots holds one value for each request under way.
	slots chan struct{}
	// wheelLock holds a value during a wheel call. salt-api 3006.27 now and then
	// answers one of several at once with HTTP 500, and each of them takes up one of
	// the master's few workers, which the minions need too.
	wheelLock chan struct{}
	// open ends at Close.
	open  context.Context
	close context.CancelFunc

	rotation rotation.Watch

	mu sync.Mutex
	// login is the latest login, which may be under way or may have failed.
	login *login
}

// New checks the settings and returns a client. It uses no network.
func New(master machine.Master, secrets Secrets) (*saltmaster.Client, error) {
	return connect(master, secrets, requestTimeout)
}

func connect(master machine.Master, secrets Secrets, timeout time.Duration) (*saltmaster.Client, error) {
	if err := checkSettings(master); err != nil {
		return nil, err
	}
	tlsConfig, err := tlsconfig.Client(master.TLS)
	if err != nil {
		return nil, err
	}
	master.URL = strings.TrimRight(master.URL, "/")
	address, _ := url.Parse(master.URL) // it has been checked
	open, closeClient := context.WithCancel(context.Background())
	return saltmaster.NewClient(&route{
		master:  master,
		host:    address.Host,
		secrets: secrets,
		http: &http.Client{
			Transport: attempt.NewTransport(&http.Transport{
				TLSClientConfig:     tlsConfig,
				TLSHandshakeTimeout: requestTimeout,
				MaxIdleConnsPerHost: maxRequests,
				IdleConnTimeout:     idleTimeout,
			}),
			// Following one would hand the password or the token to another host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		timeout:   timeout,
		slots:     make(chan struct{}, maxRequests),
		wheelLock: make(chan struct{}, 1),
		open:      open,
		close:     closeClient,
	}), nil
}

// checkSettings never quotes the URL, which might hold a password.
func checkSettings(master machine.Master) error {
	address, err := url.Parse(master.URL)
	switch {
	case err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https":
		return machine.Fail(machine.BadInput, "a master's url is not an http or https address").
			WithRemedy("Set url under `muster: masters:` to salt-api's address, such as https://salt.example.com:8000.")
	case address.User != nil || strings.ContainsAny(master.URL, "?#"):
		return machine.Fail(machine.BadInput, "a master's url holds a login, a query or a fragment").
			WithRemedy("Under `muster: masters:`, keep only the address in url, and give the login as username and password.")
	case master.Login.Username == "" || master.EAuth == "":
		return machine.Fail(machine.BadInput, "the master at %s lacks a username or an eauth backend", master.URL).
			WithRemedy("Set username and eauth under `muster: masters:`, as in the master's external_auth.")
	}
	return nil
}

func (r *route) String() string { return "the master at " + r.master.URL }

// Close ends the requests under way and frees the connections.
func (r *route) Close() {
	r.close()
	r.http.CloseIdleConnections()
}

// command is one call of a Salt function.
type command struct {
	Client   string `json:"client"`
	Function string `json:"fun"`
	// Match is the argument of a wheel function.
	Match any `json:"match,omitempty"`
	// Named are the arguments of a runner, and Arguments those of a minion's function.
	Arguments []string       `json:"arg,omitempty"`
	Named     map[string]any `json:"kwarg,omitempty"`

	Target     []string `json:"tgt,omitempty"`
	TargetType string   `json:"tgt_type,omitempty"`
	// Timeout and GatherTimeout are in seconds.
	Timeout       int `json:"timeout,omitempty"`
	GatherTimeout int `json:"gather_job_timeout,omitempty"`
}

// reply is salt-api's answer to a request.
type reply struct {
	status int
	body   []byte
}

// call runs a command and decodes its result. If there is a guard, it is asked
// just before each sending, as a login or a free slot may be long in coming.
func (r *route) call(ctx context.Context, cmd command, guard func(context.Context) error, result any) error {
	var stale *login
	for logins := 1; ; logins++ {
		current, err := r.session(ctx, stale)
		if err != nil {
			return err
		}
		answer, err := r.post(ctx, cmd.Function, "/", current.token, []command{cmd}, guard)
		switch {
		case err != nil:
			return err
		case answer.status == http.StatusBadRequest && bytes.Contains(answer.body, []byte("Client disabled")):
			return r.clientDisabled(cmd)
		case answer.status == http.StatusOK:
			return r.decode(answer, cmd.Function, result)
		case answer.status != http.StatusUnauthorized:
			return r.statusError(answer, cmd.Function, strings.ReplaceAll(pageText(answer.body), current.token, "(token)"))
		case stale != nil && len(cmd.Target) > 0 && parseACL(current.perms).allowsOnSomeMinions(cmd.Function):
			return saltmaster.TargetError{Failure: r.notPermitted(cmd.Client, cmd.Function)}
		case stale != nil && (logins == maxLogins || !current.lists(cmd)):
			return r.notPermitted(cmd.Client, cmd.Function)
		}
		// A dead token and a call outside the ACL look alike until a new login.
		stale = current
	}
}

func (r *route) post(ctx context.Context, operation, path, token string, payload any, guard func(context.Context) error) (_ reply, err error) {
	body, err := json.Marshal(payload)
	if err != nil {
		return reply{}, fmt.Errorf("encoding a request to salt-api: %w", err)
	}
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
	if r.open.Err() != nil {
		return reply{}, r.closedError()
	}
	if guard != nil {
		if err := guard(ctx); err != nil {
			return reply{}, err
		}
	}

	ctx, noted := outcall.Start(ctx, outcall.SaltAPI, operation, r.host)
	defer noted.End(&err)
	limited, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	defer context.AfterFunc(r.open, cancel)()
	answer, err := r.exchange(limited, path, token, body)
	noted.Answered(answer.status)
	switch {
	case err != nil && r.open.Err() != nil:
		return reply{}, r.closedError()
	case err != nil && ctx.Err() != nil:
		return reply{}, ctx.Err()
	case err != nil:
		return reply{}, r.transportError(err)
	case len(answer.body) > maxReplySize:
		return reply{}, r.notSaltAPI("sent a reply of more than %d MiB", maxReplySize>>20)
	}
	return answer, nil
}

func (r *route) exchange(ctx context.Context, path, token string, body []byte) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.master.URL+path, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json")
	if token != "" {
		request.Header.Set("X-Auth-Token", token)
	}
	response, err := r.http.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReplySize+1))
	return reply{status: response.StatusCode, body: body}, err
}

// decode unwraps {"return": [result]}.
func (r *route) decode(answer reply, what string, result any) error {
	var envelope struct {
		Return []json.RawMessage `json:"return"`
	}
	_, anyShape := result.(*json.RawMessage)
	if json.Unmarshal(answer.body, &envelope) != nil || len(envelope.Return) != 1 ||
		!anyShape && !isObject(envelope.Return[0]) || json.Unmarshal(envelope.Return[0], result) != nil {
		return r.notSaltAPI("answered %s with something other than salt-api's JSON", what)
	}
	return nil
}

func isObject(value json.RawMessage) bool { return bytes.HasPrefix(value, []byte("{")) }
