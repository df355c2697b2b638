package session

import (
	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/linux"
	"example.com/muster/internal/guest/windows"
	"example.com/muster/machine"
)

// System is what the steps need to know about a guest's operating system. It is
// zero for a VM that gets no minion.
type System struct {
	// Transport and port are the way in over the network.
	Transport machine.Transport
	port      int
	// toolsFallback permits VMware Tools where that does not answer.
	toolsFallback bool
	// viaGateway is set where the worker does not connect to the guest itself.
	viaGateway bool
	// sendsPassword is set if whoever answers is given a password, or something from
	// which to guess one. verifiesServer is set if that must first prove who it is.
	sendsPassword, verifiesServer bool
	// verifyRemedy completes a sentence with how to have it prove that.
	verifyRemedy string

	// logins are the guest's before a domain join, and after it if that is another.
	logins []login
	// otherSecrets are those that reach the guest apart from the logins.
	otherSecrets []machine.SecretRef
	// quickLogons are tried sooner than logon_interval, and beyond logon_attempts.
	quickLogons int
	// locksOut is set where refused logons lock an account by default.
	locksOut bool

	Explain func(guest.Evidence) (cause, remedy string, ok bool)
	// The remedies for a refused logon, a name that does not stick, and a service
	// that does not start.
	loginRemedy, NameRemedy, ServiceRemedy string
}

// login is one password, and the user names that it may go with.
type login struct {
	usernames []string
	password  machine.SecretRef
}

// SystemOf describes the operating system of spec's guest.
func SystemOf(spec machine.Spec) System {
	switch g := spec.Guest; {
	case g.Windows != nil:
		return windowsSystem(*g.Windows, g.Join)
	case g.Linux != nil:
		return linuxSystem(g.Linux.SSH)
	}
	return System{}
}

// System describes the guest's operating system.
func (s *Session) System() System { return SystemOf(s.Spec) }

func windowsSystem(settings machine.Windows, join *machine.DomainJoin) System {
	s := System{
		Transport: machine.WinRMTransport, port: settings.WinRM.Port, toolsFallback: settings.ToolsFallback,
		// NTLM does not prove the server, and its answer can be relayed or cracked.
		sendsPassword: true, verifiesServer: settings.WinRM.HTTPS && !settings.WinRM.TLS.Insecure,
		verifyRemedy: "use WinRM over HTTPS with a certificate that Muster verifies",
		logins:       []login{{[]string{settings.Login.Username}, settings.Login.Password}},
		locksOut:     true, Explain: windows.Explain,
		loginRemedy: "Check win_username and win_password (after a join, domain_join.login), then run the same command again. " +
			"A local administrator other than the built-in one needs LocalAccountTokenFilterPolicy=1.",
		NameRemedy:    "Something in the template, such as Cloudbase-Init, sets the name at boot. Turn that off, or set computer_name: keep.",
		ServiceRemedy: "Read the minion's log and the guest's Application event log.",
	}
	if join != nil {
		s.otherSecrets = append(s.otherSecrets, join.Account.Password)
		if after := join.LoginAfter; after != nil {
			s.logins = append(s.logins, login{[]string{after.Username}, after.Password})
		}
	}
	if account := settings.ServiceAccount; account != nil {
		s.otherSecrets = append(s.otherSecrets, account.Login.Password)
	}
	return s
}

// linuxQuickLogons cover the seconds in which sshd is up and cloud-init has not
// yet made the user.
const linuxQuickLogons = 4

func linuxSystem(settings machine.SSH) System {
	s := System{
		Transport: machine.SSHTransport, port: settings.Port,
		viaGateway:    settings.Gateway != nil,
		sendsPassword: !settings.Password.IsZero() || !settings.SudoPassword.IsZero(), verifiesServer: settings.KnownHostsFile != "",
		verifyRemedy: "list the guest's host key in known_hosts_file",
		logins:       []login{{settings.Usernames, settings.Password}},
		otherSecrets: []machine.SecretRef{settings.SudoPassword},
		quickLogons:  linuxQuickLogons, Explain: linux.Explain,
		loginRemedy: "Check ssh_username, and key_filename, ssh_agent or ssh_password, then run the same command again. " +
			"With cloud-init they must match ciuser, and sshkeys or cipassword. Most templates refuse passwords, and root's above all.",
		NameRemedy:    "Something in the template, such as cloud-init or DHCP, sets the name at boot. Turn that off, or set computer_name: keep.",
		ServiceRemedy: "Read /var/log/salt/minion and `journalctl -u salt-minion` in the guest.",
	}
	if settings.Gateway != nil {
		s.otherSecrets = append(s.otherSecrets, settings.Gateway.Login.Password)
	}
	return s
}
