package cloudconfig

import (
	"net"
	"strconv"
	"strings"

	"example.com/muster/internal/saltyaml"
	"example.com/muster/machine"
)

// Salt's defaults.
const (
	defaultKeySize     = 4096
	defaultPublishPort = 4505
	defaultRequestPort = 4506
)

// readMinion reads the settings and the grains of the minion whose id spec has.
func (m machineConfig) readMinion(spec *machine.Spec) {
	s := m.settings
	id := spec.Minion.ID
	own := s.child("minion")
	// salt-cloud's own value for Windows is taken as below the root, which is the default.
	defaults := minionDefaults(s, id)
	keyFolder := "/conf/pki/minion"
	if !m.isWindows() {
		defaults = defaults.Without("ipc_mode")
		keyFolder = "/etc/salt/pki/minion"
	}
	checkKeyFolder(own, keyFolder)

	// The id is complete, so the minion must not append to it.
	config := own
	config.node = saltyaml.Update(defaults, own.node.Without("id", "append_domain", "grains"))
	// Muster reads these too, so it and the minion must see the same values.
	config.node = config.withSettings("master", "master_port", "publish_port", "verify_env")
	grains := s.child("grains")
	grains.node = saltyaml.Update(saltyaml.Update(m.cloudGrains(*spec), own.child("grains").node), grains.node)

	spec.Private.MinionConfig = document(config)
	spec.Private.Grains = document(grains)

	minion := machine.Minion{
		ID:             id,
		KeySize:        s.integer("keysize", defaultKeySize, 2048, 16384),
		RequestPort:    config.port("master_port", defaultRequestPort),
		PublishPort:    config.port("publish_port", defaultPublishPort),
		SkipsVerifyEnv: !config.boolean("verify_env", true),
	}
	if minion.KeySize%64 != 0 {
		s.fail("keysize", "must be a multiple of 64, such as 2048, 3072 or 4096")
	}
	readMinionMasters(config, &minion)
	spec.Minion = minion
}

// cloudGrains returns the salt-cloud grains. On Windows they are off by default, as
// salt-cloud sets them only over SSH.
func (m machineConfig) cloudGrains(spec machine.Spec) *saltyaml.Node {
	if !m.settings.boolean("enable_cloud_grains", !m.isWindows()) {
		return nil
	}
	provider := ""
	if spec.Provider != "" {
		provider = spec.Provider + ":" + spec.Driver
	}
	origin := textMapping([][2]string{{"driver", spec.Driver}, {"provider", provider}, {"profile", spec.Profile}})
	return saltyaml.NewMapping(saltyaml.Field{Key: "salt-cloud", Value: origin})
}

// minionDefaults are salt-cloud's, with the IPC mode that Windows needs.
func minionDefaults(s section, id string) *saltyaml.Node {
	return textMapping([][2]string{
		{"id", id},
		{"master", "salt"},
		{"master_finger", s.line("master_finger")},
		{"log_level", "info"},
		{"hash_type", "sha256"},
		{"ipc_mode", "tcp"},
	})
}

// textMapping leaves out the keys whose text is empty.
func textMapping(pairs [][2]string) *saltyaml.Node {
	mapping := saltyaml.NewMapping()
	for _, pair := range pairs {
		if pair[1] != "" {
			mapping.Fields = append(mapping.Fields, saltyaml.Field{Key: pair[0], Value: saltyaml.Text(pair[1])})
		}
	}
	return mapping
}

// checkKeyFolder refuses settings that move the minion's key folder. The minion would
// find no key there and make a second one, which the master denies.
func checkKeyFolder(minion section, keyFolder string) {
	const reason = "would move the minion's key from where the installer keeps it; remove it"
	if _, set := minion.node.Field("root_dir"); set {
		minion.fail("root_dir", reason)
	}
	path := strings.ToLower(strings.ReplaceAll(minion.text("pki_dir"), `\`, "/"))
	if _, set := minion.node.Field("pki_dir"); set && strings.TrimSuffix(path, "/") != keyFolder {
		minion.fail("pki_dir", reason)
	}
}

func readMinionMasters(config section, minion *machine.Minion) {
	masters := config.list("master")
	if len(masters) == 0 {
		config.fail("master", "must be the master's name or address, or a list of them")
	}
	for i, master := range masters {
		if host, port, err := net.SplitHostPort(master); err == nil {
			if number, err := strconv.ParseUint(port, 10, 16); err == nil {
				master = host
				if i == 0 {
					minion.RequestPort = int(number)
				}
			}
		}
		master = strings.Trim(master, "[]")
		if !isHost(master) {
			config.fail("master", "must be the master's name or address, or a list of them")
		}
		minion.Masters = append(minion.Masters, master)
	}
}

func document(s section) machine.Document {
	if len(s.fields()) == 0 {
		return machine.Document{}
	}
	s.node.Walk(func(leaf *saltyaml.Node, path []string) {
		if err := s.references.check(leaf); err != nil {
			s.report.fail(leaf.At, "%s%s %v", s.prefix, strings.Join(path, "."), err)
		}
	})
	text := s.node.YAML()
	if len(text) > maxDocumentSize {
		s.report.fail(s.at, "%s is larger than the limit of %d KiB", strings.TrimSuffix(s.prefix, "."), maxDocumentSize>>10)
		return machine.Document{}
	}
	return machine.Document{YAML: text, Secrets: s.node.Secrets()}
}
