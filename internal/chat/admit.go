package chat

import (
	"example.com/muster/internal/chat/access"
	"example.com/muster/machine"
)

const accessRemedy = "An administrator can allow it under muster: chat: access. Nothing was changed."

// Permit is what one person may do with one command.
type Permit struct {
	access.Grant
	user    string
	command Command
}

// PermitFor looks up what rules allow user, for the verb of command.
func PermitFor(rules access.Rules, user string, command Command) Permit {
	return Permit{Grant: rules.Grant(user, command.Needs()), user: user, command: command}
}

// For returns the permit for command, which has the same verb but other names.
func (p Permit) For(command Command) Permit {
	p.command = command
	return p
}

// Admit judges all that the command itself says. Where it names a machine that
// exists, Machine must also be asked, with the profile that the machine really has.
func (p Permit) Admit() *machine.Failure {
	if !p.Any() {
		return machine.Fail(NotAllowed, "the user %s is not allowed to use %s", p.user, p.command.Needs()).WithRemedy(accessRemedy)
	}
	for _, name := range p.command.Names {
		most := p.CapByName(name)
		what := name
		if profile := p.command.Profile; profile != "" {
			most = p.Cap(profile, name)
			what = name + " with the profile " + quote(profile)
		}
		if most == 0 {
			return machine.Fail(NotAllowed, "the user %s is not allowed to use %s on %s", p.user, p.command.Verb, what).WithRemedy(accessRemedy)
		}
		if failure := p.within(most); failure != nil {
			return failure
		}
	}
	return nil
}

// Machine judges the command on a machine that has profile. Its refusal does not
// give that profile away.
func (p Permit) Machine(profile, name string) *machine.Failure {
	most := p.Cap(profile, name)
	if most == 0 {
		return p.Unknown(name)
	}
	return p.within(most)
}

// Unknown refuses a name alike whether it is no machine's or one that is not allowed.
func (p Permit) Unknown(name string) *machine.Failure {
	if p.command.Profile != "" {
		return machine.Fail(NotAllowed, "the name %s is taken by a machine that you may not use %s on", name, p.command.Verb).
			WithRemedy("Choose another name. Nothing was changed.")
	}
	return machine.Fail(NotAllowed, "there is no machine %s that you may use %s on", name, p.command.Verb).
		WithRemedy("Check the name with list or status. Nothing was changed.")
}

func (p Permit) within(most int) *machine.Failure {
	if named := len(p.command.Names); named > most {
		return machine.Fail(NotAllowed, "%d machines are more than your limit of %d in one request", named, most).
			WithRemedy("Name fewer. Nothing was changed.")
	}
	return nil
}
