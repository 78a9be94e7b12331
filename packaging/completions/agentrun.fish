function __agentrun_candidates
    set -l words (commandline -opc)
    set -l partial (commandline -ct)
    $words[1] __complete $words[2..-1] "$partial" 2>/dev/null
end
complete -c agentrun -a '(__agentrun_candidates)'
