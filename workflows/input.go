package workflows

import (
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"example.com/muster/internal/strictjson"
	"example.com/muster/machine"
)

// DecodeInput reads the input of a workflow, an update or a signal, any of which may
// have been typed into the Temporal UI. A missing input leaves target as it is.
func DecodeInput(payload *commonpb.Payload, target any) *machine.Failure {
	encoding := string(payload.GetMetadata()[converter.MetadataEncoding])
	if len(payload.GetData()) > 0 && encoding != converter.MetadataEncodingJSON {
		return machine.Fail(machine.BadInput, "the input has the encoding %.40q", encoding).
			WithRemedy("Send it as %s. Nothing was changed.", converter.MetadataEncodingJSON)
	}
	decoder := strictjson.Decoder{Examples: map[string]string{
		"ttl":        `"8h"`,
		"on_failure": `"destroy"`,
		"requester":  `{"id": "your name"}`,
		"by":         `{"id": "your name"}`,
		"requires":   `["db01"]`,
		"machines":   `[{"profile": "...", "name": "..."}]`,
	}}
	if err := decoder.Decode(payload.GetData(), target); err != nil { //workflowcheck:ignore
		return machine.Fail(machine.BadInput, "%v", err).WithRemedy("Correct the input and send it again. Nothing was changed.")
	}
	return nil
}
