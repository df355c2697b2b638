package realkube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Object is a Kubernetes object, or a part of one, as JSON.
type Object = map[string]any

// Try calls the API as an administrator, and decodes the answer into reply
// unless that is nil. A PATCH is a merge patch. It returns the server's
// warnings, such as those of Pod Security.
func (c *Cluster) Try(method, path string, body, reply any) (warnings []string, err error) {
	var payload []byte
	if body != nil {
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequest(method, c.URL+path, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.adminToken)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
	case response.StatusCode >= http.StatusBadRequest:
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	case reply != nil:
		err = json.Unmarshal(answer, reply)
	}
	return response.Header.Values("Warning"), err
}

// Do is Try for a call that must succeed.
func (c *Cluster) Do(method, path string, body, reply any) {
	c.t.Helper()
	_, err := c.Try(method, path, body, reply)
	c.must(err)
}

// Namespace creates a namespace. The labels may be nil.
func (c *Cluster) Namespace(name string, labels map[string]string) {
	c.t.Helper()
	c.Do(http.MethodPost, "/api/v1/namespaces", Object{"metadata": Object{"name": name, "labels": labels}}, nil)
}

// ServiceAccount creates a service account in an existing namespace.
func (c *Cluster) ServiceAccount(namespace, name string) {
	c.t.Helper()
	c.Do(http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts", Object{"metadata": Object{"name": name}}, nil)
}

// Token returns an hour's token for a service account, as a kubelet would
// project it. With no audience, it is for the API server itself.
func (c *Cluster) Token(namespace, account string, audiences ...string) string {
	c.t.Helper()
	var reply struct{ Status struct{ Token string } }
	c.Do(http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+account+"/token",
		Object{"spec": Object{"audiences": audiences, "expirationSeconds": 3600}}, &reply)
	return reply.Status.Token
}

// ReviewerToken returns a token that may review other tokens, for Vault's
// token_reviewer_jwt. Call it once.
func (c *Cluster) ReviewerToken() string {
	c.t.Helper()
	const name = "token-reviewer"
	c.Namespace(name, nil)
	c.ServiceAccount(name, name)
	c.Do(http.MethodPost, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", Object{
		"metadata": Object{"name": name},
		"roleRef":  Object{"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:auth-delegator"},
		"subjects": []Object{{"kind": "ServiceAccount", "namespace": name, "name": name}},
	}, nil)
	c.awaitRightToReview("system:serviceaccount:" + name + ":" + name)
	return c.Token(name, name)
}

// awaitRightToReview is needed because the API server authorizes from a cache, which
// learns of a new binding a moment later.
func (c *Cluster) awaitRightToReview(user string) {
	c.t.Helper()
	question := Object{"spec": Object{
		"user":               user,
		"resourceAttributes": Object{"verb": "create", "group": "authentication.k8s.io", "resource": "tokenreviews"},
	}}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		var review struct{ Status struct{ Allowed bool } }
		c.Do(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", question, &review)
		if review.Status.Allowed {
			return
		}
	}
	c.t.Fatalf("%s never got the right to review tokens", user)
}
