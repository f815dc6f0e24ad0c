package detect

// FollowsSource reports whether the last point came from this Sample.Source, or from history.
func (s *Series) FollowsSource(source uint32) bool {
	return s.input.source == source || s.input.flags&anySource != 0
}
