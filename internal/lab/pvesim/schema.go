package pvesim

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// schema maps a path pattern and a method to what the endpoint takes.
type schema map[string]map[string]struct {
	Parameters struct {
		Properties map[string]rule `json:"properties"`
	} `json:"parameters"`
}

// rule constrains one parameter, or one key of a property list.
type rule struct {
	Type      string      `json:"type"`
	Optional  json.Number `json:"optional"`
	Enum      []string    `json:"enum"`
	Minimum   json.Number `json:"minimum"`
	Maximum   json.Number `json:"maximum"`
	MaxLength json.Number `json:"maxLength"`
	Pattern   string      `json:"pattern"`
	// Format is the name of a check, or the rules of a property list.
	Format     json.RawMessage `json:"format"`
	DefaultKey json.Number     `json:"default_key"`
	Alias      string          `json:"alias"`
	KeyAlias   string          `json:"keyAlias"`
}

var (
	trailingIndex = regexp.MustCompile(`\d+$`)
	dnsName       = regexp.MustCompile(`^([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?\.)*[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$`)
	urlEncoded    = regexp.MustCompile(`^[-%a-zA-Z0-9_.!~*'()]*$`)
)

func loadSchema(file string, version int) (schema, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var all struct {
		Versions map[int]struct {
			Endpoints json.RawMessage `json:"endpoints"`
		} `json:"versions"`
	}
	if err := json.Unmarshal(data, &all); err != nil {
		return nil, err
	}
	if all.Versions[version].Endpoints == nil {
		return nil, fmt.Errorf("it has no endpoints for version %d", version)
	}
	var endpoints schema
	err = json.Unmarshal(all.Versions[version].Endpoints, &endpoints)
	return endpoints, err
}

// validateParams maps each invalid parameter of r to what is wrong with it.
func (c *Cluster) validateParams(rt route, r *request) map[string]string {
	problems := map[string]string{}
	for name, value := range r.params {
		if rt.accepts != nil && !slices.Contains(rt.accepts, name) {
			problems[name] = notInSchema
		} else if problem := c.basicProblem(name, value); problem != "" {
			problems[name] = problem
		}
	}
	if c.schema == nil || rt.accepts != nil {
		return problems
	}
	rules := c.schema[rt.pattern][rt.method].Parameters.Properties
	for name, problem := range checkAll(rules, r.params) {
		problems[name] = problem
	}
	return problems
}

const notInSchema = "property is not defined in schema and the schema does not allow additional properties"

// basicProblem holds the checks that apply with or without a schema file.
func (c *Cluster) basicProblem(name, value string) string {
	since := map[string]int{"ciupgrade": 8, "amd-sev": 8, "virtiofs": 8, "intel-tdx": 9, "allow-ksm": 9}
	switch {
	case c.config.Version < since[trailingIndex.ReplaceAllString(name, "")]:
		return notInSchema
	case name == "vmid" || name == "newid":
		if id, err := strconv.Atoi(value); err != nil || id < minID || id > maxID {
			return "invalid format - value does not look like a valid VM ID"
		}
	case name == "name" && !dnsName.MatchString(value):
		return "invalid format - value does not look like a valid DNS name"
	case name == "sshkeys" && !urlEncoded.MatchString(value):
		return "invalid format - invalid urlencoded string"
	case name == "description" && utf8.RuneCountInString(value) > 8192:
		return "value may only be 8192 characters long"
	case netKey.MatchString(name) && modelOf(value) == "":
		return "invalid format - format error: model: property is missing and it is not optional"
	}
	return ""
}

func checkAll(rules map[string]rule, values map[string]string) map[string]string {
	problems := map[string]string{}
	for name, value := range values {
		rule, ok := rules[name]
		if !ok {
			rule, ok = rules[trailingIndex.ReplaceAllString(name, "[n]")]
		}
		if !ok {
			problems[name] = notInSchema
		} else if problem := rule.check(value); problem != "" {
			problems[name] = problem
		}
	}
	for name, rule := range rules {
		if _, given := values[name]; !given && rule.Optional != "1" && rule.Alias == "" {
			problems[name] = "property is missing and it is not optional"
		}
	}
	return problems
}

func (r rule) check(value string) string {
	if problem := r.checkType(value); problem != "" {
		return problem
	}
	if r.Enum != nil && !slices.Contains(r.Enum, value) {
		return fmt.Sprintf("value '%s' does not have a value in the enumeration '%s'", value, strings.Join(r.Enum, ", "))
	}
	if limit, err := r.MaxLength.Int64(); err == nil && int64(utf8.RuneCountInString(value)) > limit {
		return fmt.Sprintf("value may only be %d characters long", limit)
	}
	if r.Pattern != "" {
		perl := strings.NewReplacer("(?^:", "(?:", "(?^i:", "(?i:", "(?>", "(?:")
		if pattern, err := regexp.Compile("^(?:" + perl.Replace(r.Pattern) + ")$"); err == nil && !pattern.MatchString(value) {
			return "value does not match the regex pattern"
		}
	}
	var list map[string]rule
	if json.Unmarshal(r.Format, &list) == nil {
		return checkList(list, value)
	}
	return ""
}

func (r rule) checkType(value string) string {
	failed := fmt.Sprintf("type check ('%s') failed - got '%s'", r.Type, value)
	switch r.Type {
	case "boolean":
		if !truthy(value) && !slices.Contains([]string{"0", "false", "no", "off"}, value) {
			return failed
		}
	case "integer", "number":
		n, err := strconv.ParseFloat(value, 64)
		if err != nil || r.Type == "integer" && strings.ContainsAny(value, ".eE") {
			return failed
		}
		if least, err := r.Minimum.Float64(); err == nil && n < least {
			return "value must have a minimum value of " + r.Minimum.String()
		}
		if most, err := r.Maximum.Float64(); err == nil && n > most {
			return "value must have a maximum value of " + r.Maximum.String()
		}
	}
	return ""
}

func checkList(rules map[string]rule, list string) string {
	values := map[string]string{}
	for part := range strings.SplitSeq(list, ",") {
		name, value, named := strings.Cut(part, "=")
		if !named {
			value = part
			for candidate, rule := range rules {
				if rule.DefaultKey == "1" {
					name = candidate
				}
			}
		}
		if rule := rules[name]; rule.Alias != "" {
			if rule.KeyAlias != "" {
				values[rule.KeyAlias] = name
			}
			name = rule.Alias
		}
		if _, repeated := values[name]; repeated {
			return "invalid format - duplicate key in comma-separated list property: " + name
		}
		values[name] = value
	}
	if problems := checkAll(rules, values); len(problems) > 0 {
		return fmt.Sprint("invalid format - format error: ", problems)
	}
	return ""
}
