package winrmsim

import (
	"encoding/xml"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
)

const (
	transferURI = "http://schemas.xmlsoap.org/ws/2004/09/transfer"
	shellURI    = "http://schemas.microsoft.com/wbem/wsman/1/windows/shell"
	cmdURI      = shellURI + "/cmd"
	anonymous   = "http://schemas.xmlsoap.org/ws/2004/08/addressing/role/anonymous"
)

// Action is a kind of request.
type Action string

// The requests of a remote shell.
const (
	Create  Action = transferURI + "/Create"
	Delete  Action = transferURI + "/Delete"
	Command Action = shellURI + "/Command"
	Send    Action = shellURI + "/Send"
	Receive Action = shellURI + "/Receive"
	Signal  Action = shellURI + "/Signal"
)

type request struct {
	XMLName xml.Name `xml:"http://www.w3.org/2003/05/soap-envelope Envelope"`
	Header  struct {
		Action           Action
		To               string
		MessageID        string
		ResourceURI      string
		MaxEnvelopeSize  int
		OperationTimeout string
		ShellID          string `xml:"SelectorSet>Selector"`
	}
	Body struct {
		IdleTimeOut string   `xml:"Shell>IdleTimeOut"`
		Command     string   `xml:"CommandLine>Command"`
		Arguments   []string `xml:"CommandLine>Arguments"`
		Input       stream   `xml:"Send>Stream"`
		Wanted      stream   `xml:"Receive>DesiredStream"`
		Signal      stream
	}
}

// stream is any element that refers to a command.
type stream struct {
	Name      string `xml:",attr"`
	CommandID string `xml:"CommandId,attr"`
	End       bool   `xml:",attr"`
	Text      string `xml:",chardata"`
}

// duration reads the time part of an xs:duration, such as PT60S.
func duration(text string, fallback time.Duration) (time.Duration, error) {
	if text == "" {
		return fallback, nil
	}
	rest, ok := strings.CutPrefix(text, "PT")
	d, err := time.ParseDuration(strings.ToLower(rest))
	if !ok || err != nil || d <= 0 {
		return 0, fmt.Errorf("%.40q is not a duration", text)
	}
	return d, nil
}

// fault is a SOAP fault with a WSManFault detail.
type fault struct {
	side, subcode string
	code          uint32
	text          string
}

func timedOut() *fault {
	return &fault{"Receiver", "TimedOut", 2150858793, "The operation did not complete within the time specified in OperationTimeout."}
}

func notFound(what string) *fault {
	return &fault{"Sender", "InvalidSelectors", 2150858843, "The " + what + " was not found on the server."}
}

func systemError(code uint32, text string) *fault {
	return &fault{"Receiver", "InternalError", code, text}
}

// reply is a body, a fault, or a cut connection.
type reply struct {
	action    Action
	relatesTo string
	body      string
	fault     *fault
	cut       bool
}

func (r reply) envelope() []byte {
	action := string(r.action) + "Response"
	body := r.body
	if f := r.fault; f != nil {
		action = "http://schemas.dmtf.org/wbem/wsman/1/wsman/fault"
		body = fmt.Sprintf(`<s:Fault><s:Code><s:Value>s:%s</s:Value><s:Subcode><s:Value>w:%s</s:Value></s:Subcode></s:Code>`+
			`<s:Reason><s:Text xml:lang="en-US">%[3]s </s:Text></s:Reason><s:Detail>`+
			`<f:WSManFault xmlns:f="http://schemas.microsoft.com/wbem/wsman/1/wsmanfault" Code="%[4]d" Machine="%[5]s">`+
			`<f:Message>%[3]s </f:Message></f:WSManFault></s:Detail></s:Fault>`,
			f.side, f.subcode, escape(f.text), f.code, computerName)
	}
	return fmt.Appendf(nil, `<s:Envelope xml:lang="en-US" xmlns:s="http://www.w3.org/2003/05/soap-envelope"`+
		` xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing" xmlns:x="`+transferURI+`"`+
		` xmlns:w="http://schemas.dmtf.org/wbem/wsman/1/wsman.xsd" xmlns:rsp="`+shellURI+`">`+
		`<s:Header><a:Action>%s</a:Action><a:MessageID>uuid:%s</a:MessageID><a:To>`+anonymous+`</a:To>`+
		`<a:RelatesTo>%s</a:RelatesTo></s:Header><s:Body>%s</s:Body></s:Envelope>`,
		action, newID(), escape(r.relatesTo), body)
}

func newID() string { return strings.ToUpper(uuid.NewString()) }

func escape(text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text))
	return escaped.String()
}
