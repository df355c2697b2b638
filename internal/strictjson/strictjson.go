// Package strictjson reads JSON that a person may have typed. Where encoding/json
// would ignore a field or name a Go type, its error names the field and the form that
// it should have. No error quotes a value, which could be a password. Start at
// Decoder.Decode.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"example.com/muster/internal/suggest"
)

// Decoder decodes JSON strictly. Its zero value is ready for use.
type Decoder struct {
	// Examples has a valid value, as JSON, for each field name whose type does not
	// say enough.
	Examples map[string]string
}

// Decode is json.Unmarshal, except that an unknown or repeated field is an error.
// Empty text leaves the target as it is.
func (d Decoder) Decode(text []byte, target any) error {
	text = bytes.TrimSpace(text)
	if len(text) == 0 {
		return nil
	}
	var value json.RawMessage
	if err := json.Unmarshal(text, &value); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("the input is not valid JSON, at byte %d", syntax.Offset)
		}
		return err
	}
	if err := d.check(value, reflect.TypeOf(target).Elem(), location{}); err != nil {
		return err
	}
	return json.Unmarshal(value, target)
}

// location identifies a value in the input, for error messages.
type location struct {
	// path is as in machines[2].ttl, and empty for the input itself.
	path string
	// field is the name that the value has in its object, if it is in one.
	field string
}

func (p location) String() string {
	if p.path == "" {
		return "the input"
	}
	return fmt.Sprintf("%.200q", p.path)
}

func (p location) member(name string) location {
	if p.path == "" {
		return location{path: name, field: name}
	}
	return location{path: p.path + "." + name, field: name}
}

func (d Decoder) check(value json.RawMessage, want reflect.Type, at location) error {
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	switch {
	case decodesItself(want):
	case value[0] == '{' && (want.Kind() == reflect.Struct || want.Kind() == reflect.Map):
		return d.checkObject(value, want, at)
	case value[0] == '[' && want.Kind() == reflect.Slice:
		return d.checkList(value, want.Elem(), at)
	}
	if json.Unmarshal(value, reflect.New(want).Interface()) == nil {
		return nil
	}
	if example, found := d.Examples[at.field]; found {
		return fmt.Errorf("%s must be %s, as in %q: %s", at, formOf(want), at.field, example)
	}
	return fmt.Errorf("%s must be %s", at, formOf(want))
}

func (d Decoder) checkList(value json.RawMessage, want reflect.Type, at location) error {
	var items []json.RawMessage
	if err := json.Unmarshal(value, &items); err != nil {
		return err
	}
	for i, item := range items {
		if err := d.check(item, want, location{path: fmt.Sprintf("%s[%d]", at.path, i)}); err != nil {
			return err
		}
	}
	return nil
}

func (d Decoder) checkObject(value json.RawMessage, want reflect.Type, at location) error {
	members, err := membersOf(value)
	if err != nil {
		return err
	}
	fields := fieldsOf(want)
	seen := map[string]bool{}
	for _, m := range members {
		own := field{}
		found := true
		if want.Kind() == reflect.Map {
			own = field{name: m.name, holds: want.Elem()}
		} else {
			own, found = findField(fields, m.name)
		}
		if !found {
			return unknownField(at, m.name, fields)
		}
		if seen[own.name] {
			return fmt.Errorf("%s is given twice", at.member(own.name))
		}
		seen[own.name] = true
		if err := d.check(m.value, own.holds, at.member(own.name)); err != nil {
			return err
		}
	}
	return nil
}

// findField ignores case, as encoding/json does.
func findField(fields []field, name string) (field, bool) {
	i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, name) })
	if i < 0 {
		return field{}, false
	}
	return fields[i], true
}

func unknownField(at location, name string, fields []field) error {
	hint := suggest.Hint(name, namesOf(fields))
	if hint == "" {
		hint = "; its fields are " + strings.Join(namesOf(fields), ", ")
	}
	return fmt.Errorf("%s has no field %.100q%s", at, name, hint)
}

// member is one name and value of a JSON object.
type member struct {
	name  string
	value json.RawMessage
}

// membersOf returns an object's members in their order, including repeated ones, so that
// the same error is always reported first.
func membersOf(object json.RawMessage) ([]member, error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	var members []member
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		m := member{name: fmt.Sprint(name)}
		if err := decoder.Decode(&m.value); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return members, nil
}
