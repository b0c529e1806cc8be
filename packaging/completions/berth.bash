# shellcheck shell=bash
# With no match, bash completes file names.
_berth() {
	# COMP_WORDS would split VOLUME:PATH and --flag=value.
	local line=${COMP_LINE:0:COMP_POINT} words
	read -ra words <<<"$line"
	if [[ $line == *[[:space:]] ]]; then
		words+=("")
	fi
	mapfile -t COMPREPLY < <(berth complete -- "${words[@]:1}" 2>/dev/null | cut -f 1)
}

complete -o default -F _berth berth
