"""Operations that check their input, pick a kernel and launch it."""
