package pvesim_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/pvesim"
)

const (
	template = "/nodes/a/qemu/900"
	clone    = "/nodes/a/qemu/200"
)

type lab struct {
	*pvesim.Cluster
	t      *testing.T
	server *httptest.Server
	header http.Header
}

func start(t *testing.T, config pvesim.Config) *lab {
	t.Helper()
	config.Nodes = []string{"a", "b"}
	config.Pools = []string{"p"}
	config.StatsInterval = time.Hour
	config.Users = []pvesim.User{{Name: "u@pve", Password: "pw", Tokens: []pvesim.Token{
		{Name: "all", Secret: "s"}, {Name: "pool", Secret: "s", Grants: pvesim.PoolScoped(8, "p", 900)},
	}}}
	cluster, err := pvesim.New(config)
	if err != nil {
		t.Fatal(err)
	}
	l := &lab{Cluster: cluster, t: t, server: httptest.NewServer(cluster)}
	t.Cleanup(l.server.Close)
	t.Cleanup(cluster.Close)
	for _, vm := range []pvesim.VM{{ID: 900, Name: "base", Template: true}, {ID: 901, Name: "unmanaged", Node: "b"}} {
		if err := cluster.AddVM(vm); err != nil {
			t.Fatal(err)
		}
	}
	return l.as("all")
}

func (l *lab) as(token string) *lab {
	other := *l
	other.header = http.Header{"Authorization": {"PVEAPIToken=u@pve!" + token + "=s"}}
	return &other
}

// call takes "METHOD path?query", and returns the status line and the body.
func (l *lab) call(request string) (string, map[string]any) {
	l.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(l.t.Context(), method, l.server.URL+"/api2/json"+path, nil)
	if err != nil {
		l.t.Fatal(err)
	}
	r.Header = l.header
	reply, err := l.server.Client().Do(r)
	if err != nil {
		l.t.Fatal(err)
	}
	defer reply.Body.Close()
	var body map[string]any
	if err := json.NewDecoder(reply.Body).Decode(&body); err != nil {
		l.t.Fatal(err)
	}
	return reply.Status, body
}

// want checks the reply's text for each part; one that starts with ! must be absent.
func (l *lab) want(request string, parts ...string) any {
	l.t.Helper()
	status, body := l.call(request)
	text := fmt.Sprint(status, " ", body)
	for _, part := range parts {
		if part, absent := strings.CutPrefix(part, "!"); strings.Contains(text, part) == absent {
			l.t.Errorf("%s: got %s; %q should be absent: %v", request, text, part, absent)
		}
	}
	return body["data"]
}

func (l *lab) exit(upid any) string {
	l.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		status := l.want("GET /nodes/a/tasks/"+url.PathEscape(upid.(string))+"/status", "200").(map[string]any)
		if exit, ok := status["exitstatus"].(string); ok {
			return exit
		}
	}
	l.t.Fatal("the task never ended")
	return ""
}

func (l *lab) wantExit(upid any, part string) {
	l.t.Helper()
	if exit := l.exit(upid); !strings.Contains(exit, part) {
		l.t.Errorf("the task ended with %q, want %q", exit, part)
	}
}

func (l *lab) wantViolation(part string) {
	l.t.Helper()
	if got := l.Violations(); part == "" && len(got) > 0 || !strings.Contains(strings.Join(got, "\n"), part) {
		l.t.Errorf("violations are %q, want %q", got, part)
	}
}

func TestWriteOrderOfAClone(t *testing.T) {
	l := start(t, pvesim.Config{})
	scoped := l.as("pool")
	accepted := l.HoldClone(pvesim.Accepted)
	stub := l.HoldClone(pvesim.Stub)
	named := l.HoldClone(pvesim.Named)
	unlocked := l.HoldClone(pvesim.Unlocked)
	upid := scoped.want("POST "+template+"/clone?newid=200&name=web&description=mine&pool=p", ":qmclone:900:")
	<-accepted.Reached()
	l.want("GET /cluster/nextid?vmid=200", "200 OK")
	accepted.Release()
	<-stub.Reached()
	l.want("GET "+clone+"/config", "lock:clone", "qmclone temporary file", "!name")
	l.want("GET /cluster/nextid?vmid=200", "400", "VM 200 already exists")
	l.want("GET /nodes/a/tasks", "!qmclone")
	l.want("GET /nodes/a/tasks?source=active", "qmclone")
	stub.Release()
	<-named.Reached()
	l.want("GET "+clone+"/config", "lock:clone", "name:web", "description:mine")
	named.Release()
	<-unlocked.Reached()
	l.want("GET "+clone+"/config", "!lock:")
	scoped.want("GET "+clone+"/config", "403 Permission check failed (/vms/200, VM.Audit)")
	unlocked.Release()
	l.wantExit(upid, "OK")
	scoped.want("GET /cluster/resources", "status:unknown", "!name:web", "!unmanaged")
	l.RefreshStats()
	scoped.want("GET /cluster/resources", "name:web")
	l.wantViolation("")
}

func TestHarmlessRefusalsAreNoViolations(t *testing.T) {
	l := start(t, pvesim.Config{})
	l.wantExit(l.want("POST "+template+"/clone?newid=901"), "already exists")
	l.wantExit(l.want("POST "+template+"/clone?newid=200"), "OK")
	l.want("POST "+template+"/clone?newid=200", "500 unable to create VM 200: config file already exists", "!message")
	l.want("PUT "+clone+"/config?cores=2&digest=00", "500 checksum mismatch")
	l.want("GET /nodes/b/qemu/200/config", "500 Configuration file")
	l.wantExit(l.want("POST "+clone+"/status/start"), "OK")
	l.wantExit(l.want("POST "+clone+"/status/start"), "already running")
	l.wantViolation("")
}

func TestViolations(t *testing.T) {
	for request, violation := range map[string]string{
		"PUT " + template + "/config?cores=2":                  "change a template",
		"POST /nodes/b/qemu/901/status/start":                  "somebody else's",
		"PUT " + clone + "/config?ostype=win10&cipassword=pw":  "the hash is now the password",
		"PUT " + clone + "/config?scsi0=local:40":              "lost its disk",
		"PUT " + clone + "/config?sshkeys=a+b":                 "urlencoded",
		"POST " + template + "/clone?newid=201&storage=local":  "linked clone",
		"POST " + template + "/clone?newid=201&target=b":       "not shared",
		"POST " + template + "/clone?newid=201&name=under_bar": "DNS name",
	} {
		l := start(t, pvesim.Config{})
		l.wantExit(l.want("POST "+template+"/clone?newid=200"), "OK")
		l.call(request)
		l.wantViolation(violation)
	}
}

func TestFailedCloneCleansUpAndKilledOneDoesNot(t *testing.T) {
	l := start(t, pvesim.Config{})
	l.Inject(pvesim.Fault{Kind: pvesim.StorageLockTimeout})
	l.wantExit(l.want("POST "+template+"/clone?newid=200"), "got lock request timeout")
	l.Inject(pvesim.Fault{Kind: pvesim.TaskKilled})
	l.wantExit(l.want("POST "+template+"/clone?newid=200"), "unexpected status")
	l.want("DELETE "+clone+"?skiplock=1", "400", "Only root")
	l.wantExit(l.want("DELETE "+clone), "VM is locked (clone)")
	l.wantViolation("before the clone had finished")
}

func TestTicketsNeedCSRFAndExpire(t *testing.T) {
	l := start(t, pvesim.Config{Version: 9})
	l.want("POST /access/ticket?username=u@pve&password=no", "401 authentication failure", "message:")
	login := l.want("POST /access/ticket?username=u@pve&password=pw", "200").(map[string]any)
	l.header = http.Header{"Cookie": {fmt.Sprint("PVEAuthCookie=", login["ticket"])}}
	l.want("GET /version", "9.1")
	l.want("POST "+template+"/clone?newid=200", "401", "csrf")
	l.wantViolation("CSRF")
	l.ExpireTickets()
	l.want("GET /version", "401")
}

func TestSchemaIsEnforced(t *testing.T) {
	file := os.Getenv("MUSTER_PVE_SCHEMA")
	if file == "" {
		t.Skip("MUSTER_PVE_SCHEMA does not name an API schema")
	}
	for version := 7; version <= 9; version++ {
		l := start(t, pvesim.Config{Version: version, SchemaFile: file})
		l.wantExit(l.want("POST "+template+"/clone?newid=200"), "OK")
		l.want("PUT "+clone+"/config?memory=512&net0=virtio=02:00:00:00:00:01,bridge=vmbr0&agent=1,type=isa", "200")
		l.wantViolation("")
		for _, bad := range []string{"cores=many", "cores=0", "colour=red", "ostype=win12", "net0=virtio,brigde=x", "memory=1", "onboot=2"} {
			l.want("PUT "+clone+"/config?"+bad, "400 Parameter verification failed.")
		}
		l.want("POST "+template+"/clone?newid=201&tags=a", "400", "tags:property is not defined")
		l.want("PUT "+clone+"/resize?disk=scsi0", "400", "size:property is missing")
		l.want("PUT "+clone+"/resize?disk=scsi0&size=big", "400", "regex")
		l.wantViolation("breaks the schema")
	}
}
