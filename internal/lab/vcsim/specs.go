package vcsim

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

// The customization specs that every vCenter starts with. Each has one NIC on
// DHCP, and names the guest after its VM.
const (
	WindowsSpec = "Windows DHCP"
	LinuxSpec   = "Linux DHCP"
	// SpecPassword is what WindowsSpec makes the Administrator's password.
	SpecPassword = "Stored-Spec-1"
)

const encryptedPrefix = "sealed by vCenter:"

// Encrypt simulates encryption with vCenter's key. A password whose PlainText is false
// must be a result of Encrypt.
func Encrypt(password string) string {
	return base64.StdEncoding.EncodeToString([]byte(encryptedPrefix + password))
}

func decrypt(password *types.CustomizationPassword) (plain string, ok bool) {
	switch {
	case password == nil:
		return "", true
	case password.PlainText:
		return password.Value, true
	}
	sealed, _ := base64.StdEncoding.DecodeString(password.Value) // anything else lacks the prefix
	return strings.CutPrefix(string(sealed), encryptedPrefix)
}

func (v *VCenter) addDefaultSpecs() {
	dhcp := []types.CustomizationAdapterMapping{{Adapter: types.CustomizationIPSettings{Ip: &types.CustomizationDhcpIpGenerator{}}}}
	v.AddSpec(WindowsSpec, types.CustomizationSpec{
		NicSettingMap: dhcp,
		Options:       &types.CustomizationWinOptions{ChangeSID: true},
		Identity: &types.CustomizationSysprep{
			GuiUnattended:  types.CustomizationGuiUnattended{TimeZone: 85, Password: &types.CustomizationPassword{Value: Encrypt(SpecPassword)}},
			UserData:       types.CustomizationUserData{FullName: "Operations", OrgName: "Example", ComputerName: &types.CustomizationVirtualMachineName{}},
			Identification: types.CustomizationIdentification{JoinWorkgroup: "WORKGROUP"},
		},
	})
	v.AddSpec(LinuxSpec, types.CustomizationSpec{
		NicSettingMap: dhcp,
		Identity:      &types.CustomizationLinuxPrep{HostName: &types.CustomizationVirtualMachineName{}, Domain: "example.com"},
	})
}

// AddSpec stores a customization spec unchecked, replacing any of that name.
func (v *VCenter) AddSpec(name string, spec types.CustomizationSpec) {
	v.mu.Lock()
	defer v.mu.Unlock()
	item := types.CustomizationSpecItem{Spec: spec, Info: types.CustomizationSpecInfo{Name: name, Type: "Linux", ChangeVersion: "1"}}
	switch spec.Identity.(type) {
	case *types.CustomizationSysprep, *types.CustomizationSysprepText:
		item.Info.Type = "Windows"
	}
	v.specs = append(slices.DeleteFunc(v.specs, func(s types.CustomizationSpecItem) bool { return s.Info.Name == name }), item)
	var listed []types.CustomizationSpecInfo
	for _, s := range v.specs {
		listed = append(listed, s.Info)
	}
	manager := v.registry.Get(*v.content.CustomizationSpecManager).(*simulator.CustomizationSpecManager)
	v.update(manager.Self, func() { manager.Info = listed })
}

func (v *VCenter) specIndex(name string) int {
	return slices.IndexFunc(v.specs, func(s types.CustomizationSpecItem) bool { return s.Info.Name == name })
}

func (v *VCenter) specExists(r *types.DoesCustomizationSpecExist) (any, *fault) {
	return types.DoesCustomizationSpecExistResponse{Returnval: v.specIndex(r.Name) >= 0}, nil
}

func (v *VCenter) getSpec(r *types.GetCustomizationSpec) (any, *fault) {
	if failure := v.require(v.content.RootFolder, "VirtualMachine.Provisioning.ReadCustSpecs"); failure != nil {
		return nil, failure
	}
	at := v.specIndex(r.Name)
	if at < 0 {
		return nil, newFault(&types.NotFound{}, "The object or item referred to could not be found.")
	}
	return types.GetCustomizationSpecResponse{Returnval: v.specs[at]}, nil
}
