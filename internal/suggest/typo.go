package suggest

// EditDistance counts the edits that turn a into b, where an edit adds, drops or changes one
// byte, or swaps two adjacent bytes. The library that Nearest uses counts a swap as two
// edits, which would let that common typo pass where it must be refused.
func EditDistance(a, b string) int {
	if len(a) > longest || len(b) > longest {
		return max(len(a), len(b))
	}
	// edits[i][j] is the count for a[:i] and b[:j].
	edits := make([][]int, len(a)+1)
	for i := range edits {
		edits[i] = make([]int, len(b)+1)
		for j := range edits[i] {
			if i == 0 || j == 0 {
				edits[i][j] = i + j
				continue
			}
			changed := edits[i-1][j-1]
			if a[i-1] != b[j-1] {
				changed++
			}
			edits[i][j] = min(changed, edits[i-1][j]+1, edits[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				edits[i][j] = min(edits[i][j], edits[i-2][j-2]+1)
			}
		}
	}
	return edits[len(a)][len(b)]
}

// IsTypo reports whether typed equals meant or is one edit away from it. Two edits are
// allowed if meant has seven letters or more.
func IsTypo(typed, meant string) bool {
	allowed := 1
	if len(meant) >= 7 {
		allowed = 2
	}
	if difference := len(typed) - len(meant); difference > allowed || -difference > allowed {
		return false
	}
	return EditDistance(typed, meant) <= allowed
}
