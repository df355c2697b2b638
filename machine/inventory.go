package machine

import "path/filepath"

// Inventory is what the hypervisors hold of ours.
type Inventory struct {
	Machines []Listed `json:"machines"`
	// Failures has one entry for each provider that could not be asked.
	Failures []Failure `json:"failures,omitempty"`
}

// Unfinished is the status of a listed machine that no run has handed over.
const Unfinished Outcome = "unfinished"

// Listed is one machine, as its marker describes it.
type Listed struct {
	Name string `json:"name"`
	// Status is Ready if the machine ever was, or Created, or Unfinished.
	Status Outcome `json:"status"`
	// Phase is the last one finished.
	Phase    Phase  `json:"phase"`
	Address  string `json:"address"`
	Provider string `json:"provider"`
	ID       string `json:"id"`
	Profile  string `json:"profile"`
	// Maps are the paths of all maps that claim the machine. MapPath is the latest
	// of them, and Map its base name.
	Maps     []string `json:"maps,omitempty"`
	Map      string   `json:"map,omitempty"`
	MapPath  string   `json:"map_path,omitempty"`
	MinionID string   `json:"minion_id,omitempty"`
	Running  bool     `json:"running"`
	Template bool     `json:"template,omitempty"`
	// ClonedBy is the run that made the VM, which tells it from a later one with its id.
	ClonedBy string `json:"cloned_by,omitempty"`
}

// ListedOf describes a VM that has a marker.
func ListedOf(provider string, vm VM) Listed {
	marker := vm.Marker
	listed := Listed{
		Name: marker.Name, Status: Unfinished, Phase: marker.Phase, Address: marker.Address,
		Provider: provider, ID: vm.ID, Profile: marker.Profile, Maps: marker.Maps, MinionID: marker.MinionID, Running: vm.Running, ClonedBy: marker.Token,
		Template: vm.Template || marker.Template,
	}
	if claims := len(marker.Maps); claims > 0 {
		listed.MapPath = marker.Maps[claims-1]
		listed.Map = filepath.Base(listed.MapPath)
	}
	if marker.Ready() {
		listed.Status = Ready
	} else if marker.Created {
		listed.Status = Created
	}
	return listed
}
