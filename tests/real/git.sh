# shellcheck shell=bash
export GIT_{AUTHOR,COMMITTER}_{NAME=A,EMAIL=a@example.invalid,DATE='2020-01-01T00:00Z'}
run bash <<'END'
git init -q -b main one; cd one
printf '#!/bin/sh\necho hook\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
for i in {1..8}; do seq $((i * 999)) >"file$((i % 3))"; git add .; git commit -qm "$i"; done
git clone -q --no-local . ../two; cd ../two; git gc -q; git fsck; git grep -c 77
git rebase -q --root --exec true; git bisect start @ @~7; git bisect run grep -qx 5000 file0
git log --oneline main
END
