#compdef agentrun

local -a candidates
candidates=(${(f)"$(${words[1]} __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
compadd -a candidates || _files
