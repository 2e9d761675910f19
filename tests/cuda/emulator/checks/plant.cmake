# Copies the kernel in SOURCE to TARGET, with a bug: it fetches one row too many. The results stay
# right, so only a sanitizer can tell.
set(right "row < min(head.rows, first_row + kTokens)")
set(wrong "row < min(head.rows + 1, first_row + kTokens)")

file(READ ${SOURCE} text)
string(REPLACE "${right}" "${wrong}" planted "${text}")
if(planted STREQUAL text)
  message(FATAL_ERROR "${SOURCE} no longer has `${right}`. Choose another place for the bug.")
endif()
file(WRITE ${TARGET} "${planted}")
