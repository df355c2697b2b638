package saltsim

import (
	"strings"
	"time"
)

const jidLayout = "20060102150405.000000"

// job is an entry of the job cache.
type job struct {
	id       string
	command  command
	user     string
	minions  []string
	unknown  []string
	outcomes map[string]jobReturn
}

// newJID returns a unique job id, made from the time in microseconds.
func (m *Master) newJID() string {
	now := time.Now().UTC().Truncate(time.Microsecond)
	if !now.After(m.lastJob) {
		now = m.lastJob.Add(time.Microsecond)
	}
	m.lastJob = now
	return strings.Replace(now.Format(jidLayout), ".", "", 1)
}

func startTime(jid string) string {
	const wholeSeconds = len("20060102150405")
	if len(jid) < wholeSeconds {
		return ""
	}
	start, err := time.Parse(jidLayout, jid[:wholeSeconds]+"."+jid[wholeSeconds:])
	if err != nil {
		return ""
	}
	return start.Format("2006, Jan 02 15:04:05.000000")
}

func (m *Master) runner(s *session, c command) (any, error) {
	function := c.text("fun")
	if err := s.authorize("runner", function); err != nil {
		return nil, err
	}
	if named, ok := c["kwarg"].(object); ok {
		c = named
	}
	listing, returns := m.findJob(c.text("jid"))
	switch function {
	case "event.send":
		data, _ := c["data"].(object)
		return m.sendEvent(c.text("tag"), data), nil
	case "jobs.list_job":
		return listing, nil
	case "jobs.lookup_jid":
		if len(returns) > 0 && listing["Function"] == "state.apply" {
			return object{"outputter": "highstate", "data": returns}, nil
		}
		return returns, nil
	}
	return nil, notModelled("the runner " + function)
}

// jobPage is GET /jobs/JID.
func (m *Master) jobPage(s *session, jid string) (any, error) {
	if err := s.authorize("runner", "jobs.list_job"); err != nil {
		return nil, err
	}
	listing, returns := m.findJob(jid)
	return object{"info": []any{listing}, "return": []any{returns}}, nil
}

// findJob returns a job as jobs.list_job shows it, and the minions' returns so far.
func (m *Master) findJob(jid string) (listing, returns object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	j := m.jobs[jid]
	results := object{}
	returns = object{}
	listing = object{"jid": jid, "StartTime": startTime(jid), "Result": results}
	if j == nil {
		listing["Error"] = "Cannot contact returner or no job with this jid"
		return listing, returns
	}
	listing["Function"] = j.command.text("fun")
	listing["Arguments"] = j.command.positional()
	listing["Target"] = j.command["tgt"]
	listing["Target-type"] = j.targetType()
	listing["User"] = j.user
	listing["Minions"] = j.minions
	for id, done := range j.outcomes {
		if !done.returned() {
			continue
		}
		result := object{"return": done.value, "retcode": done.retcode, "success": done.retcode == 0}
		if strings.HasPrefix(j.command.text("fun"), "state.") {
			result["out"] = "highstate"
		}
		results[id] = result
		returns[id] = done.value
	}
	return listing, returns
}
