package wire

// The operations that the lab's own programs use. Those of the prelude are in
// docs/real-guest.md.
const (
	// OpNames returns Names.
	OpNames = "names"
	// OpLauncher takes Launcher, and is held for as long as the guest is up.
	OpLauncher = "launcher"
	// OpCommandLine takes CommandLine, so that the lab can look for secrets.
	OpCommandLine = "command-line"
	// OpInstall counts an installer run and returns InstallFaults.
	OpInstall = "install"
	// OpRestart restarts the guest at once.
	OpRestart = "restart"
	// OpMinion returns MinionEnvironment, and is held for as long as the minion runs.
	OpMinion = "minion"
	// OpAuthenticate takes SignIn and returns AuthReply.
	OpAuthenticate = "authenticate"
	// OpSubscribe takes SignIn, and is held while the minion answers jobs.
	OpSubscribe = "subscribe"
)

// Names holds the machine's names for the current boot.
type Names struct {
	ComputerName string `json:"computer_name"`
	Hostname     string `json:"hostname"`
	Domain       string `json:"domain"`
	UUID         string `json:"uuid"`
	Generalized  bool   `json:"generalized"`
}

// Launcher says where the launcher takes commands.
type Launcher struct {
	Port uint16 `json:"port"`
}

// CommandLine is the command line of a process that was started in the guest.
type CommandLine struct {
	Line string `json:"line"`
}

// InstallFaults is how one installer run is to go wrong.
type InstallFaults struct {
	// Hang keeps the installer alive once its work is done.
	Hang bool `json:"hang"`
	// Restart makes it restart the guest instead of exiting.
	Restart bool `json:"restart"`
	// SkipWork makes it exit having changed nothing.
	SkipWork bool `json:"skip_work"`
	ExitCode int  `json:"exit_code"`
}

// MinionEnvironment is what a real minion would learn from Windows and the network.
type MinionEnvironment struct {
	FQDN string `json:"fqdn"`
	// MasterFinger is the fingerprint of the masters' key, or empty if any will do.
	MasterFinger string `json:"master_finger"`
	// GroupLookupError is what NetUserGetLocalGroups fails with, or 0.
	GroupLookupError int `json:"group_lookup_error"`
}

// SignIn is what a minion presents to one master.
type SignIn struct {
	Master      string         `json:"master"`
	ID          string         `json:"id"`
	PublicKey   string         `json:"public_key"`
	AuthVersion int            `json:"auth_version"`
	Grains      map[string]any `json:"grains"`
}

// AuthReply is a master's answer to a SignIn.
type AuthReply struct {
	// Result is a sim.AuthResult, or empty if the master's name did not resolve.
	Result string `json:"verdict"`
}

// ForeignMasterKey stands for the key of a master that is not in the lab. A
// minion that has cached it trusts none of the lab's.
const ForeignMasterKey = "-----BEGIN PUBLIC KEY-----\nYW5vdGhlciBtYXN0ZXI=\n-----END PUBLIC KEY-----\n"
