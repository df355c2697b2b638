package vcsim

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// recommendDatastores offers each member of a datastore cluster, best first.
func (v *VCenter) recommendDatastores(r *types.RecommendDatastores) (any, *fault) {
	spec := r.StorageSpec
	pod := r.StorageSpec.PodSelectionSpec.StoragePod
	switch {
	case spec.Type != string(types.StoragePlacementSpecPlacementTypeClone):
		return nil, newFault(&types.NotSupported{}, "The simulated Storage DRS places only clones.")
	case pod == nil || pod.Type != "StoragePod":
		return nil, badArgument("storageSpec.podSelectionSpec.storagePod")
	case spec.Vm == nil || spec.Folder == nil || spec.CloneSpec == nil || spec.CloneName == "":
		return nil, badArgument("storageSpec: a clone needs vm, folder, cloneSpec and cloneName")
	}
	if failure := v.checkExist(pod, spec.Vm, spec.Folder); failure != nil {
		return nil, failure
	}
	free := func(store ref) int64 { return v.registry.Get(store).(*mo.Datastore).Summary.FreeSpace }
	members := slices.SortedFunc(slices.Values(*v.childrenOf(*pod)), func(a, b ref) int { return cmp.Compare(free(b), free(a)) })
	var result types.StoragePlacementResult
	for rank, store := range members {
		request := &types.CloneVM_Task{This: *spec.Vm, Folder: *spec.Folder, Name: spec.CloneName, Spec: *spec.CloneSpec}
		request.Spec.Location.Datastore = &store
		v.lastID++
		key := strconv.Itoa(v.lastID)
		v.recommendations[key] = request
		result.Recommendations = append(result.Recommendations, types.ClusterRecommendation{
			Key: key, Type: "V1", Time: time.Now(), Rating: int32(max(1, 5-rank)), Target: pod,
			Reason: "storagePlacement", ReasonText: "Satisfy storage initial placement requests",
			Action: []types.BaseClusterAction{&types.StoragePlacementAction{
				ClusterAction: types.ClusterAction{Type: "StoragePlacementV1", Target: &store},
				RelocateSpec:  request.Spec.Location, Destination: store,
			}},
		})
	}
	return returned[types.StoragePlacementResult]{result}, nil
}

func (v *VCenter) applyRecommendation(r *types.ApplyStorageDrsRecommendation_Task) (any, *fault) {
	if len(r.Key) != 1 || v.recommendations[r.Key[0]] == nil {
		return nil, badArgument("key")
	}
	request := v.recommendations[r.Key[0]]
	delete(v.recommendations, r.Key[0])
	return v.submitClone(request, "ApplyStorageDrsRecommendation_Task")
}
