package saltsim_test

import (
	"net/http"
	"strconv"
	"strings"

	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/lab/sim"
)

func recordedUsers() []saltsim.User {
	file := func(name string, acl ...saltsim.Rule) saltsim.User {
		return saltsim.User{Name: name, Password: "pw", EAuth: "file", ACL: acl}
	}
	pingOnly := saltsim.ACL{{Functions: []string{"test.ping"}}}
	return []saltsim.User{
		file("admin", saltsim.FullACL()...),
		file("noacl"),
		file("scoped", saltsim.Rule{Target: "@wheel", Functions: []string{"key.delete"}, Kwargs: map[string]string{"match": "web-.*"}}),
		file("prov",
			saltsim.Rule{Target: "*", Functions: strings.Fields("test.ping grains.items state.apply")},
			saltsim.Rule{Target: "@runner", Functions: strings.Fields("jobs.lookup_jid jobs.list_job")},
			saltsim.Rule{Target: "@wheel", Functions: strings.Fields(
				"key.finger key.print key.accept_dict key.delete_dict key.master_key_str key.finger_master")}),
		{Name: "anyone", EAuth: "auto", ACL: pingOnly},
		{Name: "shared", Password: "s3cret", EAuth: "sharedsecret", ACL: pingOnly},
	}
}

func recordedStates() map[string]saltsim.State {
	type object = map[string]any
	result := func(sls, id, function, comment string, changes object) object {
		return object{strings.Join([]string{"test", id, id, function}, "_|-"): object{
			"name": id, "__id__": id, "__sls__": sls, "__run_num__": 0, "start_time": "", "duration": 0,
			"changes": changes, "result": sls == "ok", "comment": comment,
		}}
	}
	changes := object{"testing": object{"old": "Unchanged", "new": "Something pretended to change"}}
	return map[string]saltsim.State{
		"ok":  {Return: result("ok", "hello", "succeed_with_changes", "Success!", changes)},
		"bad": {Retcode: 2, Return: result("bad", "bad", "fail_without_changes", "Failure!", object{})},
		"broken": {Retcode: 1, Return: []string{"Rendering SLS 'base:broken' failed: Jinja variable 'nope' is undefined; " +
			"line 1\n\n---\n{{ nope.x }}    <======================\n---"}},
	}
}

// prepare repeats what was done on the real master, outside salt-api, before the named
// exchange was recorded.
func (r *replay) prepare(name string) {
	switch r.group {
	case "api":
		r.prepareAPI(name)
	case "lifecycle":
		r.prepareLifecycle(name)
	case "extra":
		r.prepareExtra(name)
	}
}

func (r *replay) prepareAPI(name string) {
	m := r.master
	switch name {
	case "finger after gen_accept over a pending key":
		m.PutKey(pending, "g3", keyA)
		_, _, err := send(r.t.Context(), http.MethodPost, r.url, r.tokens["admin"], `[{"client":"wheel","fun":"key.gen_accept","id_":"g3"}]`)
		must(r.t, err)
	case "finger own keys":
		m.PutKey(accepted, "own1", keyA)
		m.PutKey(accepted, "own2", keyA)
	case "finger hash_type=md5":
		for _, form := range strings.Fields("blank bom lf nonl wrap76") {
			m.PutKey(accepted, "f-"+form, keyA)
		}
		m.PutKey(accepted, "f-crlf", strings.ReplaceAll(keyA, "\n", "\r\n"))
	case "accept comma":
		for _, id := range strings.Fields("db-1 db-2 web-1 web-2 web-3 web-4 web-* WEB-1") {
			m.PutKey(pending, id, keyA)
		}
	case "ping up":
		major, minor, _ := strings.Cut(r.version, ".")
		number := func(text string) int {
			n, _ := strconv.Atoi(text)
			return n
		}
		m.Subscribe(sim.Minion{ID: "own2", PublicKey: keyA, Grains: map[string]any{
			"master": "127.0.0.1", "id": "own2", "kernel": "Linux", "os": "Debian", "os_family": "Debian", "num_cpus": 2,
			"saltversion": r.version, "saltversioninfo": []int{number(major), number(minor)},
		}})
	}
}

func (r *replay) prepareLifecycle(name string) {
	m := r.master
	switch name {
	case "finger pending":
		m.Authenticate(minion("dflt", keyA))
	case "ping sent straight after accept":
		m.Subscribe(minion("dflt", keyA))
		m.PutKey(accepted, "tuned", keyB)
	case "ping after start event":
		m.Subscribe(minion("tuned", keyB))
	case "seed000 list_all":
		m.PutKey(accepted, "win1", keyB)
		m.Authenticate(minion("win1", saltsim.NewPublicKey()))
	case "seed000 finger after a third key C":
		m.Authenticate(minion("win1", saltsim.NewPublicKey()))
	case "denied entry after the right key connects":
		m.Authenticate(minion("win1", keyB))
	case "token from before a salt-api restart":
		r.tokens["old"] = r.tokens["prov"]
		m.RestartAPI()
	case "netapi_enable_clients empty":
		r.start([]string{})
	case "fresh 4 s token":
		r.start(nil)
	case "expired token wheel":
		m.ExpireTokens()
	case "master down, api up: wheel":
		m.SetFault(saltsim.Hang)
	}
}

func (r *replay) prepareExtra(name string) {
	m := r.master
	switch name {
	case "delete_dict naming the wrong bucket":
		m.PutKey(pending, "w", keyA)
		m.PutKey(pending, "w2", keyA)
	case "repair: delete accepted+denied":
		m.PutKey(accepted, "g", keyA)
		m.Authenticate(minion("g", keyB))
	case "repair: now pending":
		m.Authenticate(minion("g", keyB))
	case "async long job":
		m.PutKey(accepted, "g", keyB)
		m.Subscribe(minion("g", keyB))
		m.PutKey(accepted, "x", keyA)
	}
}
