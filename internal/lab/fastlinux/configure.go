package fastlinux

import (
	"path"
	"strings"

	"example.com/muster/internal/lab/minionkey"
)

// record models Muster's record in /var/lib/muster. The scripts ignore one that is
// inherited from a template, so a clone starts with an empty one.
type record struct {
	begun, cleared, configured  bool
	inheritedIDs, inheritedKeys []string
	// key is the fingerprint of the pair that was made here.
	key string

	install, commands *job
	// source names what was last installed.
	source, installLog string
	// done holds the files and commands that have succeeded.
	done []string
}

func notInstalled() *scriptError {
	return &scriptError{Code: "not-installed", Message: "systemd knows no salt-minion.service"}
}

func notConfigured() *scriptError {
	return &scriptError{Code: "not-configured", Message: "the minion has not been configured"}
}

func (g *Guest) findPair(fingerprint string) (minionkey.Pair, bool) {
	for _, folder := range []string{staging, previousPair, g.keyFolder()} {
		if pair, ok := g.files.pairIn(folder); ok && fingerprint != "" && pair.Fingerprint() == fingerprint {
			return pair, true
		}
	}
	return minionkey.Pair{}, false
}

func (g *Guest) seedKey(r request) (object, *scriptError) {
	pair, ok := g.findPair(r.value("keep"))
	if !ok {
		pair, ok = g.findPair(g.record.key)
	}
	if !ok {
		pair = g.keys.Next()
		g.files.putPair(staging, pair)
		g.record.key = pair.Fingerprint()
	}
	return object{"public_key": pair.Public}, nil
}

func (g *Guest) clearTemplate() {
	keys := g.keyFolder()
	g.files.remove(keys+"/minion.pem", keys+"/minion.pub", keys+cachedMasterKey, root+"/minion_id", root+"/grains")
	for _, name := range g.files.configuration()[1:] {
		if name != holdFile {
			g.files[name+".bak"] = g.files[name]
			g.files.remove(name)
		}
	}
	g.record.cleared = true
}

func (g *Guest) readConfig(request) (object, *scriptError) {
	if g.system.salt == "" {
		return nil, notInstalled()
	}
	var found []object
	for _, name := range append(g.files.configuration(), root+"/grains") {
		if content, ok := g.files[name]; ok && name != holdFile {
			found = append(found, object{"path": strings.TrimPrefix(name, root+"/"), "content": content})
		}
	}
	return object{"salt": g.installed(), "files": found}, nil
}

func (g *Guest) configure(r request) (object, *scriptError) {
	pair, found := g.findPair(r.value("key"))
	paths := r.values["path"]
	contents := r.values["content"]
	switch {
	case len(paths) != len(contents):
		return nil, g.protocolViolation("configure got %d paths and %d contents", len(paths), len(contents))
	case g.running(g.record.install):
		return nil, locked()
	case g.system.salt == "":
		return nil, notInstalled()
	case !found:
		return nil, &scriptError{Code: "key-missing", Message: "no pair has the fingerprint " + r.value("key")}
	}
	g.record.begun = true
	put := func(name, content string) {
		if g.files[name] != content {
			g.stopService()
			g.files.remove(minionLog) // old errors must not pass for new ones
			g.files[name] = content
			if content == "" {
				g.files.remove(name)
			}
		}
	}
	if r.value("preserve") == "" && !g.record.cleared {
		g.stopService()
		g.clearTemplate()
	}
	if r.value("preserve") == "" && g.files[root+"/minion_id"] != r.value("id") {
		put(root+"/minion_id", "")
	}
	for i, name := range paths {
		put(path.Join(root, name), contents[i])
	}
	put(g.keyFolder()+"/minion.pem", pair.Private)
	put(g.keyFolder()+"/minion.pub", pair.Public)
	if id, where := g.findSetting("id"); id != "" && id != r.value("id") {
		return nil, &scriptError{Code: "id-overridden", Message: where + " sets the id " + id}
	}
	put(holdFile, "")
	g.record.configured = true
	return g.installed(), nil
}

func (g *Guest) removeStaging(request) (object, *scriptError) {
	staged := g.files.under(staging)
	switch {
	case g.running(g.record.install):
		return nil, locked()
	case len(staged) > 0 && !g.record.configured:
		return nil, notConfigured()
	}
	g.files.remove(staged...)
	return nil, nil
}
