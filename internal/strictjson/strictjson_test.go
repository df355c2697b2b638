package strictjson_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"example.com/muster/internal/strictjson"
)

type item struct {
	Name string `json:"name"`
	TTL  string `json:"ttl,omitempty"`
}

type order struct {
	item
	Items  []item          `json:"items"`
	ByName map[string]item `json:"by_name"`
	Owner  *item           `json:"owner"`
	Count  int             `json:"count"`
	Rush   bool            `json:"rush"`
	Due    time.Time       `json:"due"`
	Free   json.RawMessage `json:"free"`
	Hidden string          `json:"-"`
}

func TestEachFaultNamesItsFieldAndNoValue(t *testing.T) {
	decoder := strictjson.Decoder{Examples: map[string]string{"ttl": `"8h"`}}
	for text, want := range map[string]string{
		`{"tll": "1h"}`:                    `the input has no field "tll"; did you mean "ttl"?`,
		`{"ttl": 8}`:                       `"ttl" must be text in quotes, as in "ttl": "8h"`,
		`{"items": [{}, {"ttl": 8}]}`:      `"items[1].ttl" must be text in quotes, as in "ttl": "8h"`,
		`{"owner": {"password": "x"}}`:     `"owner" has no field "password"; its fields are name, ttl`,
		`{"by_name": {"a": {"nmae": ""}}}`: `"by_name.a" has no field "nmae"; did you mean "name"?`,
		`{"name": "a", "Name": "b"}`:       `"name" is given twice`,
		`{"count": "hunter2"}`:             `"count" must be a whole number, without quotes`,
		`{"count": 1.5}`:                   `"count" must be a whole number, without quotes`,
		`{"rush": "true"}`:                 `"rush" must be true or false, without quotes`,
		`{"items": {}}`:                    `"items" must be a list in square brackets`,
		`{"due": "hunter2"}`:               `"due" must be a time in quotes, such as "2030-01-31T17:00:00Z"`,
		`{"owner": {"-": 1}}`:              `"owner" has no field "-"; its fields are name, ttl`,
		`"web01"`:                          `the input must be an object in curly brackets`,
		`{"name": hunter2}`:                `the input is not valid JSON, at byte 10`,
		`{} {}`:                            `the input is not valid JSON, at byte 4`,
	} {
		if err := decoder.Decode([]byte(text), new(order)); err == nil || err.Error() != want {
			t.Errorf("%s:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestGoodInputIsReadAsByEncodingJSON(t *testing.T) {
	for _, text := range []string{
		`null`, `{}`, ` { "Name" : "a" , "TTL" : null , "owner" : null, "items" : [ { "name" : "b" } , null ] } `,
		`{"free": {"any": [1, {"thing": 2}]}, "due": "2030-01-31T17:00:00Z", "by_name": {"a": {}, "A": {}}, "count": -1, "rush": true}`,
	} {
		var want, got order
		if err := json.Unmarshal([]byte(text), &want); err != nil {
			t.Fatal(err)
		}
		if err := (strictjson.Decoder{}).Decode([]byte(text), &got); err != nil || !reflect.DeepEqual(want, got) {
			t.Errorf("%s: got %+v and %v, want %+v", text, got, err, want)
		}
	}
}
