package saltsim

import (
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"slices"
	"time"
)

const tokenLifetime = 12 * time.Hour

// session is salt-api's record of a login. It outlives the master's token, so an expired
// token gets a different error message than an unknown one.
type session struct {
	user    User
	expires time.Time
}

func (s *session) expired() bool { return !time.Now().Before(s.expires) }

// ExpireTokens expires every token issued so far.
func (m *Master) ExpireTokens() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for token, old := range m.sessions {
		m.sessions[token] = &session{user: old.user}
	}
}

// RestartAPI makes salt-api forget every login.
func (m *Master) RestartAPI() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.sessions)
}

// authenticate starts a session from the credentials in a command.
func (m *Master) authenticate(c command) (*session, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.logins++
	for _, user := range m.config.Users {
		if user.Name == c.text("username") && user.EAuth == c.text("eauth") &&
			(user.EAuth == "auto" || user.Password == c.text("password")) {
			return &session{user: user, expires: time.Now().Add(tokenLifetime)}, nil
		}
	}
	return nil, newHTTPError(http.StatusUnauthorized, "Could not authenticate using provided credentials")
}

func (m *Master) login(c command) (any, error) {
	s, err := m.authenticate(c)
	if err != nil {
		return nil, err
	}
	random := make([]byte, 20)
	rand.Read(random)
	token := hex.EncodeToString(random)
	m.mu.Lock()
	m.sessions[token] = s
	m.mu.Unlock()

	var perms any = object{}
	if items := s.user.ACL.Items(); len(items) > 0 {
		perms = items
	}
	expire := float64(s.expires.UnixMicro()) / 1e6
	return object{"return": []any{object{
		"token": token, "start": expire - tokenLifetime.Seconds(), "expire": expire,
		"user": s.user.Name, "eauth": s.user.EAuth, "perms": perms,
	}}}, nil
}

func (m *Master) sessionOf(r *http.Request) (*session, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s, ok := m.sessions[r.Header.Get("X-Auth-Token")]; ok {
		return s, nil
	}
	return nil, noPermission()
}

func noPermission() error {
	return newHTTPError(http.StatusUnauthorized, "No permission -- see authorization schemes")
}

// authorize returns an error unless the session may make this call of the wheel or runner
// client.
func (s *session) authorize(client, function string) error {
	if s.expired() {
		return newHTTPError(http.StatusUnauthorized, `Authentication failure of type "token" occurred.`)
	}
	if !s.user.ACL.allowsOnMaster(client, function) {
		return newHTTPError(http.StatusUnauthorized, `Authentication failure of type "token" occurred for user %s.`, s.user.Name)
	}
	return nil
}

// SetPassword changes a user's password. As in Salt, tokens stay valid.
func (m *Master) SetPassword(name, password string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.config.Users = slices.Clone(m.config.Users)
	for i := range m.config.Users {
		if m.config.Users[i].Name == name {
			m.config.Users[i].Password = password
		}
	}
}
