package winrmsim

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"
)

// The baseline lockout policy of Windows since October 2022.
const (
	lockoutThreshold = 10
	lockoutPeriod    = 10 * time.Minute
)

type account struct {
	failures    []time.Time
	lockedUntil time.Time
}

// logOn decides one logon, and returns the account's name if it succeeds.
func (s *Service) logOn(b *boot, domain, user string, proves func(password string) bool) (name string, ok bool) {
	password, known := s.host.Password(domain, user)
	ok = !s.strikes(&s.faults.RefuseLogons) && known && proves(password)
	name, _, _ = strings.Cut(strings.ToLower(user), "@")
	now := s.config.Now()

	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.accounts[name]
	if a == nil {
		a = &account{}
		s.accounts[name] = a
	}
	locked := now.Before(a.lockedUntil)
	if ok && !locked {
		s.counters.Logons++
		return name, true
	}
	s.counters.FailedLogons++
	if locked {
		return "", false
	}
	a.failures = slices.DeleteFunc(append(a.failures, now), func(at time.Time) bool { return now.Sub(at) >= lockoutPeriod })
	if len(a.failures) >= lockoutThreshold {
		*a = account{lockedUntil: now.Add(lockoutPeriod)}
		s.violate(b, "the account %s is locked out after %d failed logons", name, lockoutThreshold)
	}
	return "", false
}

// authenticate returns who is calling, or answers with 401 and returns false.
func (x *exchange) authenticate() (user string, ok bool) {
	scheme, credentials, _ := strings.Cut(x.request.Header.Get("Authorization"), " ")
	switch {
	case strings.EqualFold(scheme, "Basic"):
		user, ok = x.basic()
	case strings.EqualFold(scheme, "Negotiate") && !x.service.config.DisableNegotiate:
		token, _ := base64.StdEncoding.DecodeString(credentials)
		if messageType(token) == negotiateMessage {
			*x.conn = connection{socket: x.conn.socket, handshake: newHandshake(token)}
			x.writer.Header().Set("WWW-Authenticate", "Negotiate "+base64.StdEncoding.EncodeToString(x.conn.handshake.challenge))
			x.writer.WriteHeader(http.StatusUnauthorized)
			return "", false
		}
		user, ok = x.finishNTLM(token)
	case scheme == "":
		user = x.conn.user
		ok = x.conn.user != ""
	}
	if !ok {
		x.demandLogon()
	}
	return user, ok
}

func (x *exchange) basic() (string, bool) {
	name, given, ok := x.request.BasicAuth()
	if !ok || !x.offersBasic() {
		return "", false
	}
	domain, user, qualified := strings.Cut(name, `\`)
	if !qualified {
		domain = ""
		user = name
	}
	return x.service.logOn(x.boot, domain, user, func(password string) bool { return password == given })
}

func (x *exchange) finishNTLM(token []byte) (user string, ok bool) {
	h := x.conn.handshake
	*x.conn = connection{socket: x.conn.socket}
	if h == nil || messageType(token) != authenticateMessage {
		return "", false
	}
	c, err := parseClaim(token)
	if err != nil {
		x.violate("%v", err)
		return "", false
	}
	var sessionKey []byte
	user, ok = x.service.logOn(x.boot, c.domain, c.user, func(password string) (proven bool) {
		sessionKey, proven = h.verify(c, password)
		return proven
	})
	if ok {
		x.conn.user = user
		x.conn.sealer = h.sealer(sessionKey)
	}
	return user, ok
}

func (x *exchange) offersBasic() bool { return x.service.config.AllowBasic && x.request.TLS != nil }

func (x *exchange) demandLogon() {
	header := x.writer.Header()
	if !x.service.config.DisableNegotiate {
		header.Add("WWW-Authenticate", "Negotiate")
	}
	if x.offersBasic() {
		header.Add("WWW-Authenticate", `Basic realm="WSMAN"`)
	}
	x.hangUp(http.StatusUnauthorized)
}
