package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/slacksim"
	"example.com/muster/machine"
)

// chatRoutes has each route under the name of the machine that is built by it.
func (s *site) chatRoutes() map[string]chatRoute {
	return map[string]chatRoute{"socket": slackRoute{s, slacksim.Socket}, "signed": slackRoute{s, slacksim.HTTP}, "bot": botRoute{s}}
}

func (s *site) labChat(args ...string) *process {
	s.t.Helper()
	return s.start(append([]string{"lab", "chat", "--dir", filepath.Dir(s.configDir), "--out", "text"}, args...)...)
}

// The three routes share one kill of each process, and one outage.
func TestAMachineIsAskedForInChatAndApprovedWhateverIsKilled(t *testing.T) {
	s := newSite(t, lab.Options{})
	defer func() {
		if t.Failed() {
			for _, message := range s.Slack.Messages() {
				t.Logf("for %q: %s", message.OnlyFor, message.Text)
			}
		}
	}()
	brief := s.profile(lab.GuardedProfile, "approval_timeout: 1s")
	api, serve := s.browse("serve")
	gateway := s.startGateway()

	socket := slackRoute{s, slacksim.Socket}
	requests := map[string]chatRequest{}
	lapsed := socket.ask(slacksim.Requester, "up "+brief+" late")
	for name, route := range s.chatRoutes() {
		route.refuses("stranger", "up "+dhcp+" unlisted", "not allowed")
		route.refuses(slacksim.Requester, "up "+dhcp+" <!channel><@U0BOSS><https://evil.example|x>", "no machine's name")
		requests[name] = route.ask(slacksim.Requester, "up guarded-windows "+name)
		requests[name].deliverAgain()
	}
	for name, request := range requests {
		request.shows("action: create " + name)
		request.refusesPress(slacksim.Requester, "Approve", "nobody may approve their own request")
		request.refusesPress("stranger", "Approve", "not allowed")
	}
	lapsed.shows(string(machine.Expired))
	socket.refuses(slacksim.Approver, "approve late", "expired")
	equal(t, "changes before any approval", 0, s.Changes())

	// Another gateway takes the clicks on the first one's messages.
	gateway.kill()
	eventually(t, "Slack has seen the gateway go", func() bool { return s.Slack.Connections() == 0 })
	s.startGateway()
	var holds []*pvesim.Hold
	for range requests {
		holds = append(holds, s.Cluster.HoldClone(pvesim.Stub))
	}
	for range 2 {
		requests["socket"].press(slacksim.Approver, "Approve")
		requests["signed"].press(slacksim.Approver, "Approve")
		botRoute{s}.send(slacksim.Approver, "approve bot")
	}
	api.listed(`MusterPhase="clone"`, len(requests))
	serve.until("a clone is under way", closed(holds[0].Reached()))

	serve.kill()
	// With no Temporal at all, a command is still acknowledged.
	socket.send(slacksim.Approver, "profiles")
	s.Slack.SetOutage(true)
	for _, hold := range holds {
		hold.Release()
	}
	api, _ = s.browse("serve")
	api.listed(`WorkflowType="Provision" AND ExecutionStatus="Completed"`, len(requests))
	s.Slack.SetOutage(false)

	for name, request := range requests {
		request.shows(name + ": ready")
	}
	s.hasBuilt("bot", "signed", "socket")
	for name, origin := range map[string]machine.Origin{"socket": machine.SlackOrigin, "signed": machine.SlackOrigin, "bot": machine.APIOrigin} {
		run := s.recordedRun(name)
		equal(t, "who asked for and approved "+name,
			[]machine.Person{{ID: slacksim.Requester, Origin: origin}, {ID: slacksim.Approver, Origin: origin}}, []machine.Person{run.Requester, run.Approval.By})
		equal(t, "the approval is verified", true, run.Approval.Verified)
	}

	eventually(t, "the gateway is back in Slack", func() bool { return s.Slack.Connections() > 0 })
	s.destroyFromChat("socket", requests["socket"])
	api.listed(`WorkflowType="Destroy" AND ExecutionStatus="Completed"`, 1)
	s.hasBuilt("bot", "signed")
	for _, name := range []string{"socket", "signed"} {
		messages := s.inChannel("up guarded-windows " + name)
		equal(t, "messages about "+name, 1, len(messages))
		contains(t, strings.Join(messages[0].Earlier, "\n"), name+": waiting for approval")
		contains(t, messages[0].Text, "Approved by approver", "http://"+lab.UIAddress+"/namespaces/default/workflows/machine%2F"+name)
	}
}

// destroyFromChat goes through `starter lab chat`. built is the request that made the machine.
func (s *site) destroyFromChat(name string, built chatRequest) {
	s.labChat("--user", slacksim.Requester, "--until", "[Destroy]", "/muster destroy "+name).exits(0).says("cannot be undone")
	question := &slackRequest{slackRoute: slackRoute{s, slacksim.HTTP}, text: "destroy " + name}
	question.shows("[Destroy]")
	question.refusesPress(slacksim.Approver, "Destroy", "only the person who asked")
	s.hasBuilt("bot", "signed", "socket")

	confirm := s.labChat("--user", slacksim.Requester, "--click", "Destroy", "--follow")
	confirm.until("the VM is gone", func() bool { return s.Guest(name) == nil })
	question.press(slacksim.Requester, "Destroy")
	built.deliverAgain()
	contains(s.t, confirm.exits(0).stdout.String(), name+": destroyed")
}

func TestLabChatSaysWhenNoGatewayIsConnected(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.labChat("help").exits(2).says("--user is needed")
	s.labChat("--user", slacksim.Requester, "help").exits(1).says("no gateway is connected", "chatops -c "+s.configDir)
}
