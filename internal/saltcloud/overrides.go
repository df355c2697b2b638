package saltcloud

import (
	"encoding/json"
	"strconv"
	"strings"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/saltyaml"
)

// ParseOverrides reads the KEY=VALUE arguments of --bootstrap. No error quotes a value,
// as it may be a password.
func ParseOverrides(args []string) (json.RawMessage, error) {
	if len(args) == 0 {
		return nil, nil
	}
	overrides := Fields{}
	for _, arg := range args {
		key, text, ok := strings.Cut(arg, "=")
		if !ok || key == "" {
			return nil, badinput.Errorf("after the host and the minion id, --bootstrap takes only KEY=VALUE")
		}
		value := parseValue(text)
		if _, isSwitch := value.(bool); saltyaml.IsSecretKey(key) && !isSwitch {
			return nil, badinput.Errorf("%.100s is a secret, and what is on the command line goes into the run's history: "+
				"put it in the cloud file, or in a profile that you name with -p", key)
		}
		overrides[key] = value
	}
	return json.Marshal(overrides)
}

// parseValue keeps text as a string unless it can only be meant as a boolean or a number.
func parseValue(text string) any {
	if n, err := strconv.Atoi(text); err == nil && strconv.Itoa(n) == text {
		return n
	}
	if word := strings.ToLower(text); word == "true" || word == "false" {
		return word == "true"
	}
	return text
}
