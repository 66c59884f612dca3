# shellcheck shell=sh disable=SC2034,SC2154,SC2086
undo() {
    read -r value <"$1" && { [ "$value" = "$2" ] || [ "$value" = "$3" ]; } && echo "$4" >"$1"
}
lapse() {
    eval "cgroup=\$cgroup_$1 child=\$child_$1 values=\$values_$1 values_$1="
    [ -n "$values" ] || return
    set -- $values
    undo "${cgroup}memory.max" "$1" "$2" "$3"
    undo "${child}memory.max" "$1" "$2" "$3"
    undo "${cgroup}memory.high" "$4" "$5" "$6"
    undo "${cgroup}cgroup.freeze" "$7" "$7" 0
}
last=0
echo
while read -r key slot text; do
    case $key in
        cgroup | child | values) eval "${key}_$slot=\$text last=$((slot > last ? slot : last))" ;;
        lapse) lapse "$slot" ;;
    esac
done
while [ "$last" -ge 0 ]; do
    lapse "$last"
    last=$((last - 1))
done
echo
