package drift

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"example.com/muster/machine"
)

// The keys that have a rule of their own.
const (
	computerNameKey = "computer_name"
	timeZoneKey     = "time_zone"
	domainKey       = "domain_join.domain"
	installDirKey   = "win_install_dir"
	// linuxInstallerKey stands for salt_packages too, which takes the script's place.
	linuxInstallerKey = "script"
)

// shortSum is how much of a file's SHA-256 is recorded.
const shortSum = 12

// collector gathers one stage's values, and leaves out those that are not set.
type collector struct {
	values machine.Values
	salt   string
	// digests stand for the private settings, which a step's spec does not hold.
	digests machine.Digests
}

func valuesOf(spec machine.Spec, stage machine.Stage, salt string) machine.Values {
	c := collector{values: machine.Values{}, salt: salt, digests: spec.Source.Digests}
	switch stage {
	case machine.CloneStage:
		c.proxmoxClone(spec)
		c.vSphereClone(spec.VSphere)
	case machine.VMStage:
		c.proxmoxVM(spec.Proxmox)
		c.vSphereVM(spec.VSphere)
	case machine.CustomizationStage:
		c.customization(spec)
	case machine.NetworkStage:
		c.network(spec)
	case machine.GuestStage:
		c.guest(spec.Guest)
	case machine.KeyStage:
		c.number("keysize", int64(spec.Minion.KeySize))
	case machine.InstallStage:
		c.windowsInstall(spec.Guest.Windows)
		c.linuxInstall(spec.Guest.Linux)
	case machine.MinionStage:
		c.minion(spec)
	}
	return c.values
}

func (c collector) text(key, value string) {
	if value != "" {
		c.values[key] = value
	}
}

func (c collector) number(key string, value int64) {
	if value != 0 {
		c.values[key] = strconv.FormatInt(value, 10)
	}
}

func (c collector) flag(key string, value bool) {
	if value {
		c.values[key] = "True"
	}
}

func (c collector) optional(key string, value *bool) {
	if value != nil {
		c.values[key] = "False"
		c.flag(key, *value)
	}
}

// private records only a digest, of a value that may hold a secret.
func (c collector) private(key string, value any) {
	if !reflect.ValueOf(value).IsZero() {
		text, _ := json.Marshal(value) // every part of a Spec can be written as JSON
		c.values[key] = digest(c.salt, string(text))
	}
}

// withheld records the digest of a private setting, salted again for this VM.
func (c collector) withheld(key machine.PrivateKey) { c.private(string(key), c.digests[key]) }

// secret records only that there is one.
func (c collector) secret(key string, ref machine.SecretRef) {
	if !ref.IsZero() {
		c.values[key] = "(a secret)"
	}
}

func join[T fmt.Stringer](items []T) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, item.String())
	}
	return strings.Join(texts, " ")
}

func (c collector) proxmoxClone(spec machine.Spec) {
	p := spec.Proxmox
	if p == nil {
		return
	}
	c.number("clone_from", int64(p.TemplateID))
	c.text("clone_snapshot", p.Snapshot)
	c.optional("clone_full", p.Full)
	c.text("clone_format", p.Format)
	c.text("storage", p.Storage)
	c.text("host", p.Node)
	c.text("pool", p.Pool)
	c.private("clone_description", p.Description)
	if !strings.EqualFold(p.VMName, spec.Name) {
		c.text("clone_name", p.VMName)
	}
}

func (c collector) proxmoxVM(p *machine.Proxmox) {
	if p == nil {
		return
	}
	for key, value := range p.Settings {
		if IsPrivateOnProxmox(key) {
			c.private(key, value)
		} else {
			// An empty value deletes the template's, which is not the same as no key.
			c.text(key, cmp.Or(value, `""`))
		}
	}
	c.secret("cipassword", p.CloudInitPassword)
}

// IsPrivateOnProxmox reports whether a VM setting is free text that may hold a secret.
func IsPrivateOnProxmox(key string) bool { return key == "args" || key == "smbios1" }

// setsNetworkInside is false where vCenter or cloud-init sets the network.
func setsNetworkInside(spec machine.Spec) bool {
	return spec.Guest.Windows != nil && !spec.CustomizedOutside()
}

func (c collector) network(spec machine.Spec) {
	if !setsNetworkInside(spec) {
		return
	}
	network := spec.Guest.Network
	serversKey := "nameserver"
	searchKey := "searchdomain"
	if spec.VSphere != nil {
		serversKey = "dns_servers"
		searchKey = "domain"
	}
	c.text(serversKey, join(network.DNSServers))
	c.text(searchKey, network.SearchDomain)
	if !network.Address.IsValid() {
		return
	}
	address := "ip=" + network.Address.String()
	if network.Gateway.IsValid() {
		address += ",gw=" + network.Gateway.String()
	}
	c.text(addressKey(spec), address)
}

// addressKey is where the profile gives the guest's static address.
func addressKey(spec machine.Spec) string {
	if spec.VSphere == nil {
		return "ipconfig0"
	}
	for _, nic := range spec.VSphere.Hardware.NICs {
		if nic.Address.IsValid() {
			return nicKey(nic) + ".ip"
		}
	}
	return "devices.network"
}

func (c collector) guest(guest machine.Guest) {
	c.text(computerNameKey, strings.ToLower(guest.ComputerName))
	c.text(timeZoneKey, guest.TimeZone)
	if guest.Join != nil {
		c.text(domainKey, strings.ToLower(guest.Join.Domain))
		c.text("domain_join.ou", guest.Join.OU)
	}
}

// fileName leaves out a URL's query, which may be a token.
func fileName(local, url, sum string) string {
	location, _, _ := strings.Cut(url, "?")
	location = cmp.Or(local, location)
	if location == "" {
		return ""
	}
	return strings.TrimSpace(path.Base(location) + " " + sum[:min(len(sum), shortSum)])
}

func (c collector) windowsInstall(windows *machine.Windows) {
	if windows == nil {
		return
	}
	installer := windows.Installer
	c.text("win_installer", fileName(installer.Path, installer.URL, installer.SHA256))
	c.text(installDirKey, windows.InstallDir)
}

func (c collector) linuxInstall(linux *machine.Linux) {
	if linux == nil {
		return
	}
	var names []string
	for _, file := range append(slices.Clip(linux.Install.Packages), linux.Install.Script) {
		names = append(names, fileName(file.Path, file.URL, file.SHA256))
	}
	c.text(linuxInstallerKey, strings.TrimSpace(strings.Join(names, " ")))
	c.withheld(machine.ScriptArgsKey)
	c.withheld(machine.ScriptEnvKey)
	c.private("file_map", linux.Files)
	c.withheld(machine.PreflightCmdsKey)
}

func (c collector) minion(spec machine.Spec) {
	c.text("minion.id", spec.Minion.ID)
	c.text("minion.master", strings.Join(spec.Minion.Masters, " "))
	c.withheld(machine.MinionKey)
	c.withheld(machine.GrainsKey)
	if windows := spec.Guest.Windows; windows != nil {
		c.flag("win_delay_start", windows.DelayedStart)
		if account := windows.ServiceAccount; account != nil {
			c.text("win_service_account.username", account.Login.Username)
		}
	}
}
