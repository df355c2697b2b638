package nodesim

import (
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"example.com/muster/internal/lab/netpolicy"
)

const dnsAddress = "127.10.0.53"

// startDNS serves Config.Hosts, and returns the endpoint that policies see as the
// kube-dns pod.
func (n *Node) startDNS() netpolicy.Endpoint {
	n.t.Helper()
	socket, err := net.ListenPacket("udp", dnsAddress+":53")
	n.must(err)
	n.t.Cleanup(func() { _ = socket.Close() })
	go func(hosts map[string]netip.Addr) {
		for packet := make([]byte, 1500); ; {
			size, client, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			if reply, err := answer(packet[:size], hosts); err == nil {
				_, _ = socket.WriteTo(reply, client) // the client asks again
			}
		}
	}(n.config.Hosts)
	return netpolicy.Endpoint{Addr: netip.MustParseAddr(dnsAddress), Namespace: "kube-system", Labels: map[string]string{"k8s-app": "kube-dns"}}
}

func answer(query []byte, hosts map[string]netip.Addr) ([]byte, error) {
	var message dnsmessage.Message
	if err := message.Unpack(query); err != nil {
		return nil, err
	}
	message.Response = true
	message.Authoritative = true
	for _, question := range message.Questions {
		switch address, known := hosts[strings.TrimSuffix(question.Name.String(), ".")]; {
		case !known:
			message.RCode = dnsmessage.RCodeNameError
		case question.Type == dnsmessage.TypeA:
			message.Answers = append(message.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: address.As4()},
			})
		}
	}
	return message.Pack()
}
