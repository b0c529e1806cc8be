function __berth_complete
    set -l word (commandline -ct)
    berth complete -- (commandline -opc)[2..] "$word" 2>/dev/null | string match -r '.+'
    or __fish_complete_path "$word"
end

complete -c berth -f -a '(__berth_complete)'
