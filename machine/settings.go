package machine

import (
	"cmp"
	"fmt"
)

// Stage is a step of a build that consumes some of the profile's settings.
type Stage string

// The stages, in the order of a build.
const (
	// CloneStage takes the template and the placement.
	CloneStage Stage = "clone"
	// VMStage takes the hardware and the VM's other settings.
	VMStage Stage = "vm"
	// CustomizationStage takes what vCenter gives the guest at its first boot.
	CustomizationStage Stage = "customization"
	// NetworkStage takes the address and DNS settings that Muster sets inside a guest.
	NetworkStage Stage = "network"
	// GuestStage takes the computer name, the time zone and the domain.
	GuestStage Stage = "guest"
	// KeyStage takes the size of the minion's key.
	KeyStage Stage = "key"
	// InstallStage takes the installer and what prepares for it.
	InstallStage Stage = "install"
	// MinionStage takes the minion's id, settings, grains and service account.
	MinionStage Stage = "minion"
)

// Settings is the marker's record of what each stage has applied. Nothing is known
// about a stage that is absent. In one that is present, an absent key was not set.
type Settings map[Stage]Values

// Values are settings under the profile's own keys. One that is long, or may hold a
// secret, is kept as a short salted digest.
type Values map[string]string

// Recorder collects the Values of one stage. Every method but Digest leaves out a
// value that is not set.
type Recorder interface {
	Text(key, value string)
	Number(key string, value int64)
	Flag(key string, value bool)
	// Optional records false too.
	Optional(key string, value *bool)
	// Digest records only a digest of the text.
	Digest(key, text string)
	// Private records only a digest of the value's JSON, as it may hold a secret.
	Private(key string, value any)
	// Withheld records a digest of a private setting, which a Spec does not hold.
	Withheld(key PrivateKey)
	// Secret records only that there is one.
	Secret(key string, ref SecretRef)
}

// RecordFormat is how the record of settings differs from one driver to another.
type RecordFormat struct {
	// AddressKey, DNSServersKey and SearchDomainKey are the profile's keys for the
	// settings of NetworkStage.
	AddressKey, DNSServersKey, SearchDomainKey string
	// StageBudget is how many bytes one stage should take of the marker, or 0 for no limit.
	StageBudget int
}

// Need is what it takes to make a change.
type Need string

// The needs.
const (
	NeedNothing Need = "nothing"
	NeedRestart Need = "restart"
	NeedRebuild Need = "rebuild"
)

// Change is a difference between a machine and its profile. From or To is empty
// where the key is not set.
type Change struct {
	Key   string `json:"key"`
	From  string `json:"from"`
	To    string `json:"to"`
	Needs Need   `json:"needs"`
}

// String reads as in "memory from 2048 to 4096".
func (c Change) String() string {
	const unset = "(not set)"
	return fmt.Sprintf("%s from %s to %s", c.Key, cmp.Or(c.From, unset), cmp.Or(c.To, unset))
}
