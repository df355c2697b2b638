package vsphere

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/muster/internal/hypervisor"
	"example.com/muster/internal/suggest"
)

const defaultTimeZone = "GMT Standard Time"

// timeZoneIndex takes a Windows time zone id, or one of Sysprep's own numbers.
func timeZoneIndex(zone string) (int32, error) {
	if zone == "" {
		zone = defaultTimeZone
	}
	indexes := timeZoneIndexes()
	number, err := strconv.Atoi(zone)
	for id, index := range indexes {
		if strings.EqualFold(id, zone) || err == nil && number == int(index) {
			return index, nil
		}
	}
	return 0, badProfile("Sysprep has no time zone %q%s", hypervisor.Truncate(zone, 100), suggest.Hint(zone, slices.Collect(maps.Keys(indexes)))).
		WithRemedy("Set `time_zone` to a Windows id such as \"W. Europe Standard Time\", or to a Sysprep index such as 110. Newer zones have no index: take one with the same offset.")
}

// timeZoneIndexes is Microsoft's fixed numbering, under the ids that tzutil shows.
func timeZoneIndexes() map[string]int32 {
	return map[string]int32{
		"Dateline Standard Time":          0,
		"Samoa Standard Time":             1,
		"Hawaiian Standard Time":          2,
		"Alaskan Standard Time":           3,
		"Pacific Standard Time":           4,
		"Mountain Standard Time":          10,
		"Mountain Standard Time (Mexico)": 13,
		"US Mountain Standard Time":       15,
		"Central Standard Time":           20,
		"Canada Central Standard Time":    25,
		"Central Standard Time (Mexico)":  30,
		"Central America Standard Time":   33,
		"Eastern Standard Time":           35,
		"US Eastern Standard Time":        40,
		"SA Pacific Standard Time":        45,
		"Atlantic Standard Time":          50,
		"SA Western Standard Time":        55,
		"Pacific SA Standard Time":        56,
		"Newfoundland Standard Time":      60,
		"E. South America Standard Time":  65,
		"SA Eastern Standard Time":        70,
		"Greenland Standard Time":         73,
		"Mid-Atlantic Standard Time":      75,
		"Azores Standard Time":            80,
		"Cape Verde Standard Time":        83,
		"GMT Standard Time":               85,
		"Greenwich Standard Time":         90,
		"Central Europe Standard Time":    95,
		"Central European Standard Time":  100,
		"Romance Standard Time":           105,
		"W. Europe Standard Time":         110,
		"W. Central Africa Standard Time": 113,
		"E. Europe Standard Time":         115,
		"Egypt Standard Time":             120,
		"FLE Standard Time":               125,
		"GTB Standard Time":               130,
		"Israel Standard Time":            135,
		"South Africa Standard Time":      140,
		"Russian Standard Time":           145,
		"Arab Standard Time":              150,
		"E. Africa Standard Time":         155,
		"Arabic Standard Time":            158,
		"Iran Standard Time":              160,
		"Arabian Standard Time":           165,
		"Caucasus Standard Time":          170,
		"Afghanistan Standard Time":       175,
		"Ekaterinburg Standard Time":      180,
		"West Asia Standard Time":         185,
		"India Standard Time":             190,
		"Nepal Standard Time":             193,
		"Central Asia Standard Time":      195,
		"Sri Lanka Standard Time":         200,
		"N. Central Asia Standard Time":   201,
		"Myanmar Standard Time":           203,
		"SE Asia Standard Time":           205,
		"North Asia Standard Time":        207,
		"China Standard Time":             210,
		"Singapore Standard Time":         215,
		"Taipei Standard Time":            220,
		"W. Australia Standard Time":      225,
		"North Asia East Standard Time":   227,
		"Korea Standard Time":             230,
		"Tokyo Standard Time":             235,
		"Yakutsk Standard Time":           240,
		"AUS Central Standard Time":       245,
		"Cen. Australia Standard Time":    250,
		"AUS Eastern Standard Time":       255,
		"E. Australia Standard Time":      260,
		"Tasmania Standard Time":          265,
		"Vladivostok Standard Time":       270,
		"West Pacific Standard Time":      275,
		"Central Pacific Standard Time":   280,
		"Fiji Standard Time":              285,
		"New Zealand Standard Time":       290,
		"Tonga Standard Time":             300,

		// UTC has no index. Greenwich, unlike GMT, has no summer time either.
		"UTC": 90,
	}
}
