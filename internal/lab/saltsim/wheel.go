package saltsim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// wheelFunction is one of the key.* functions. It runs with m.mu held.
type wheelFunction struct {
	run func(*Master, command) (any, error)
	// parameters names the function's parameters. The first `required` of them are
	// mandatory.
	parameters []string
	required   int
	changes    bool
}

func wheelFunctions() map[string]wheelFunction {
	accepting := []string{"match", "include_rejected", "include_denied"}
	return map[string]wheelFunction{
		"key.list_all":       {(*Master).listAll, nil, 0, false},
		"key.name_match":     {(*Master).nameMatch, []string{"match"}, 1, false},
		"key.print":          {(*Master).print, []string{"match"}, 1, false},
		"key.finger":         {(*Master).finger, []string{"match", "hash_type"}, 1, false},
		"key.finger_master":  {(*Master).fingerMaster, []string{"hash_type"}, 0, false},
		"key.master_key_str": {(*Master).masterKeyStr, nil, 0, false},
		"key.gen":            {(*Master).gen, []string{"id_", "keysize"}, 0, false},
		"key.gen_accept":     {(*Master).genAccept, []string{"id_", "keysize", "force"}, 1, true},
		"key.accept":         {(*Master).accept, accepting, 1, true},
		"key.accept_dict":    {(*Master).acceptDict, accepting, 1, true},
		"key.reject":         {(*Master).reject, []string{"match", "include_accepted", "include_denied"}, 1, true},
		"key.delete":         {(*Master).delete, []string{"match"}, 1, true},
		"key.delete_dict":    {(*Master).deleteDict, []string{"match"}, 1, true},
	}
}

// exception is a Python exception, as the last line of its traceback.
type exception string

func (e exception) Error() string { return string(e) }

func raise(class, format string, args ...any) error {
	return exception(class + ": " + fmt.Sprintf(format, args...))
}

// wheel runs a wheel function. Like Salt, it answers 200 even when the function fails.
func (m *Master) wheel(s *session, c command) (any, error) {
	name := c.text("fun")
	if err := s.authorize("wheel", name); err != nil {
		return nil, err
	}
	if !strings.HasPrefix(name, "key.") {
		return nil, notModelled("the wheel function " + name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	result, err := m.callWheel(name, c)
	if _, raised := errors.AsType[exception](err); err != nil && !raised {
		return nil, err
	}

	jid := m.newJID()
	tag := "salt/wheel/" + jid
	data := object{"fun": "wheel." + name, "jid": jid, "tag": tag, "user": s.user.Name, "return": result, "success": err == nil}
	stamp := time.Now().UTC().Format("2006-01-02T15:04:05.000000")
	switch {
	case !m.is3008():
		data["_stamp"] = stamp
		if err != nil {
			data["return"] = fmt.Sprintf("Exception occurred in wheel %s: Traceback (most recent call last):\n...\n%v", name, err)
		}
	case err != nil:
		// 3008.2 raises a second exception while it reports the first, which hides the cause.
		data["_stamp"] = stamp + "+00:00"
		data["return"] = fmt.Sprintf("Exception occurred in wheel %s: UnboundLocalError: "+
			"cannot access local variable 'proc_fn' where it is not associated with a value", name)
	}
	return object{"tag": tag, "data": data}, nil
}

func (m *Master) callWheel(name string, c command) (any, error) {
	function, ok := wheelFunctions()[name]
	if !ok {
		return nil, raise("salt.exceptions.CommandExecutionError", "'%s' is not available.", name)
	}
	arguments, err := function.bind(name, c)
	if err != nil {
		return nil, err
	}
	if function.changes {
		m.keyChanges++
	}
	return function.run(m, arguments)
}

// bind collects the arguments from the command's top level, its kwarg and its arg.
func (f wheelFunction) bind(name string, c command) (command, error) {
	const invocationError = "salt.exceptions.SaltInvocationError"
	arguments := maps.Clone(c)
	for _, own := range []string{"client", "fun", "arg", "kwarg", "username", "password", "eauth"} {
		delete(arguments, own)
	}
	if named, ok := c["kwarg"].(object); ok {
		maps.Copy(arguments, named)
	}
	for i, value := range c.positional() {
		if i < len(f.parameters) {
			arguments[f.parameters[i]] = value
		}
	}
	for _, parameter := range f.parameters[:f.required] {
		if _, given := arguments[parameter]; !given {
			return nil, raise(invocationError, "%s takes at least %d argument (0 given)", strings.TrimPrefix(name, "key."), f.required)
		}
	}
	for _, given := range slices.Sorted(maps.Keys(arguments)) {
		if !slices.Contains(f.parameters, given) {
			return nil, raise(invocationError, "'%s' is an invalid keyword argument for 'salt.loaded.int.wheel.%s'", given, name)
		}
	}
	return arguments, nil
}
