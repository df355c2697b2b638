package vcsim

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	"github.com/vmware/govmomi/vim25/xml"
)

const maxRequest = 4 << 20

// fault is vCenter's refusal of a call, or a task's error.
type fault struct {
	detail  types.BaseMethodFault
	message string
}

func newFault(detail types.BaseMethodFault, format string, args ...any) *fault {
	return &fault{detail, fmt.Sprintf(format, args...)}
}

func badArgument(property string) *fault {
	return newFault(&types.InvalidArgument{InvalidProperty: property}, "A specified parameter was not correct: %s", property)
}

func notFound(object ref) *fault {
	return newFault(&types.ManagedObjectNotFound{Obj: object},
		"The object 'vim.%s:%s' has already been deleted or has not been completely created", object.Type, object.Value)
}

func notSupported() *fault {
	return newFault(&types.NotSupported{}, "The operation is not supported on the object.")
}

// reply is a buffered HTTP response, so that a fault can drop it.
type reply struct {
	bytes.Buffer
	header http.Header
	status int
}

func newReply() *reply { return &reply{header: http.Header{}, status: http.StatusOK} }

func (r *reply) Header() http.Header    { return r.header }
func (r *reply) WriteHeader(status int) { r.status = status }

func (v *VCenter) serveSOAP(w http.ResponseWriter, r *http.Request) {
	defer v.reportPanic()
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	var out *reply
	if m, err := simulator.UnmarshalBody(types.TypeFunc(), body); err != nil {
		out = encodeFault(newFault(&types.InvalidRequest{}, "%v", err))
	} else if out = v.handleCall(r, m); out == nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), out.header)
	w.Header().Set("Content-Type", "text/xml; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(out.Len()))
	w.WriteHeader(out.status)
	_, _ = w.Write(out.Bytes()) // the client may have gone
}

// reportPanic records a panic in the simulator as a violation. Otherwise the client would
// see only a closed connection, as with a dropped reply.
func (v *VCenter) reportPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	if cause != any(http.ErrAbortHandler) {
		v.config.Violations.Addf("the simulated vCenter crashed: %v\n%s", cause, debug.Stack())
	}
	panic(http.ErrAbortHandler)
}

// handleCall carries out one call, and returns nil if its reply is to be dropped.
func (v *VCenter) handleCall(r *http.Request, m *simulator.Method) *reply {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return nil
	}
	v.requests++
	v.expireTasks(v.config.TaskRetention)
	c := call{Method: m, session: v.touchSession(r)}
	if failure := v.faults.failCall(m); failure != nil {
		return encodeFault(failure)
	}
	var out *reply
	modelled, ok := v.methods[m.Name]
	if ok && (c.session != "" || !modelled.partial) {
		out = v.run(modelled, c)
	}
	if out == nil {
		out = v.delegate(r, c)
	}
	if out.status == http.StatusOK && v.faults.dropReply(m.Name, modelled.changes) {
		return nil
	}
	return out
}

func (v *VCenter) run(modelled method, c call) *reply {
	if c.session == "" {
		denied := types.NoPermission{Object: &c.This, PrivilegeId: "System.View"}
		return encodeFault(newFault(&types.NotAuthenticated{NoPermission: denied}, "The session is not authenticated."))
	}
	if modelled.changes {
		v.recordChange(c)
	}
	result, failure := modelled.run(v, c)
	if failure != nil {
		return encodeFault(failure)
	}
	if result == nil && modelled.partial {
		return nil
	}
	if result == nil {
		result = struct{}{}
	}
	return encodeResult(c.Name, result)
}

// delegate passes logins and reads to govmomi's simulator, and refuses every other
// method.
func (v *VCenter) delegate(r *http.Request, c call) *reply {
	out := newReply()
	switch c.Name {
	case "Login":
		v.login(out, r)
	case "Logout":
		v.service.ServeSDK(out, r)
		v.endSession(c.session)
	case "DestroyPropertyCollector":
		delete(v.watchers, c.This)
		v.service.ServeSDK(out, r)
	case "WaitForUpdatesEx":
		v.mu.Unlock()
		defer v.mu.Lock()
		v.service.ServeSDK(out, r)
	case "RetrieveProperties", "RetrievePropertiesEx":
		v.refreshLatestPages()
		v.fillContainers(filtersOf(c.Method))
		v.service.ServeSDK(out, r)
	case "RetrieveServiceContent", "CurrentTime", "SessionIsActive", "ContinueRetrievePropertiesEx",
		"CreatePropertyCollector", "CreateFilter", "DestroyPropertyFilter", "CancelWaitForUpdates",
		"CreateContainerView", "CreateListView", "ModifyListView", "DestroyView", "FindChild", "FindByInventoryPath":
		v.service.ServeSDK(out, r)
	default:
		return encodeFault(newFault(&types.MethodNotFound{Receiver: c.This, Method: c.Name}, "The simulated vCenter does not model %s.", c.Name))
	}
	return out
}

// limitWaits gives each WaitForUpdatesEx a time limit, so that it cannot outlive its
// client. A client that gets an empty answer asks again.
func limitWaits(_ *simulator.Context, m *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	if wait, ok := m.Body.(*types.WaitForUpdatesEx); ok {
		if wait.Options == nil {
			wait.Options = &types.WaitOptions{}
		}
		if wait.Options.MaxWaitSeconds == nil {
			wait.Options.MaxWaitSeconds = new(int32(5))
		}
	}
	return nil, nil
}

const (
	envelopeStart = xml.Header + `<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/" ` +
		`xmlns:xsd="http://www.w3.org/2001/XMLSchema" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><soapenv:Body>`
	envelopeEnd = `</soapenv:Body></soapenv:Envelope>`
)

func encodeResult(method string, result any) *reply {
	out := newReply()
	out.WriteString(envelopeStart)
	out.element(result, xml.StartElement{Name: xml.Name{Space: "urn:vim25", Local: method + "Response"}})
	out.WriteString(envelopeEnd)
	return out
}

func encodeFault(f *fault) *reply {
	out := newReply()
	out.status = http.StatusInternalServerError
	out.WriteString(envelopeStart + "<soapenv:Fault><faultcode>ServerFaultCode</faultcode>")
	out.element(f.message, xml.StartElement{Name: xml.Name{Local: "faultstring"}})
	out.WriteString("<detail>")
	kind := typeName(f.detail)
	out.element(f.detail, xml.StartElement{
		Name: xml.Name{Space: "urn:vim25", Local: kind + "Fault"},
		Attr: []xml.Attr{{Name: xml.Name{Local: "xsi:type"}, Value: kind}},
	})
	out.WriteString("</detail></soapenv:Fault>" + envelopeEnd)
	return out
}

func (r *reply) element(value any, start xml.StartElement) {
	if err := xml.NewEncoder(r).EncodeElement(value, start); err != nil {
		panic(err) // govmomi's own types always encode
	}
}

func typeName(pointer any) string { return reflect.TypeOf(pointer).Elem().Name() }

// escapeName writes an entity's name as vCenter stores it. A percent sign is
// escaped too, unless it already stands for one of the three characters.
func escapeName(name string) string {
	return strings.NewReplacer(
		"%25", "%25", "%2f", "%2f", "%2F", "%2f", "%5c", "%5c", "%5C", "%5c",
		"%", "%25", "/", "%2f", `\`, "%5c",
	).Replace(name)
}
