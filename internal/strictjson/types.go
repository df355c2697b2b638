package strictjson

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
	"time"
)

// field is a field of a struct, under its name in JSON.
type field struct {
	name  string
	holds reflect.Type
}

// fieldsOf lists a struct's own fields, and then those of the structs that it embeds.
func fieldsOf(t reflect.Type) []field {
	if t.Kind() != reflect.Struct {
		return nil
	}
	var own, embedded []field
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		name, _, _ := strings.Cut(tag, ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case tag == "-":
		case f.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			embedded = append(embedded, fieldsOf(inner)...)
		case f.IsExported():
			own = append(own, field{name: cmp.Or(name, f.Name), holds: f.Type})
		}
	}
	return append(own, embedded...)
}

func namesOf(fields []field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}

func decodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// formOf says how a value of the type is written.
func formOf(t reflect.Type) string {
	if t == reflect.TypeFor[time.Time]() {
		return `a time in quotes, such as "2030-01-31T17:00:00Z"`
	}
	if decodesItself(t) {
		return "a valid " + strings.ToLower(t.Name())
	}
	switch t.Kind() {
	case reflect.String:
		return "text in quotes"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Float32, reflect.Float64:
		return "a number, without quotes"
	case reflect.Slice, reflect.Array:
		return "a list in square brackets"
	case reflect.Struct, reflect.Map:
		return "an object in curly brackets"
	default:
		return "a whole number, without quotes"
	}
}
