#compdef berth

local -a matches
matches=(${(f)"$(berth complete -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
matches=(${matches/$'\t'/:})
_describe berth matches || _files
