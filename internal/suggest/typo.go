package suggest

// EditDistance counts the edits that turn a into b, where an edit adds, drops or changes one
// byte, or swaps two adjacent bytes. The library that Nearest uses counts a swap as two
// edits, which would let that common typo pass where it must be refused.
func EditDistance(a, b string) int {
	if len(a) > longest || len(b) > longest {
		return max(len(a), len(b))
	}
	// row[j] is the count for a[:i] and b[:j]. Only the two rows before it are needed.
	var rows [3][longest + 1]int
	for i := range len(a) + 1 {
		row := &rows[i%3]
		previous := &rows[(i+2)%3]
		beforePrevious := &rows[(i+1)%3]
		for j := range len(b) + 1 {
			if i == 0 || j == 0 {
				row[j] = i + j
				continue
			}
			changed := previous[j-1]
			if a[i-1] != b[j-1] {
				changed++
			}
			row[j] = min(changed, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], beforePrevious[j-2]+1)
			}
		}
	}
	return rows[len(a)%3][len(b)]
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
