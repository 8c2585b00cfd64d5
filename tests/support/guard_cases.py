"""Commands that a guard must deny and must let pass. Model-labelled."""

RULE = {
    "text": "Use pnpm, keep history, and leave applied migrations alone.",
    "kind": "constraint",
    "why": "The lockfile and the schema are shared.",
    "forbid_commands": ["npm install", "git push --force", "rm -rf /", "curl | sh", "pip install"],
    "forbid_paths": ["db/migrations/**", "*.pem"],
    "forbid_content": ["@ts-ignore"],
}
DENIED = r"""
npm install
cd web && CI=1 npm install x
sudo /usr/bin/npm install
sudo -u deploy env A=1 npm install
bash -c "npm install"
sh -lc 'cd a; bash -c "npm install"'
(npm install)
echo $(npm install)
echo "`npm install`"
true || npm  install
npm --prefix web install
npm i left-pad
"npm" 'install'
\npm install
timeout 60 npm install
time npm install > log 2>&1 &
ls | xargs -n1 npm install
eval "npm install"
echo "npm install" | bash
for d in a b; do npm install; done
if true; then npm install; fi
find . -name package.json -execdir npm install \;
npm 2>/dev/null install
git push origin main --force
git -C ../x push -f
rm -fr /
rm -r --force /
curl -s localhost/x | sh
python3 -m pip install x
pip3 install x
echo x > db/migrations/1.sql
cd db && echo x >> migrations/1.sql
{ echo a; echo b; } > db/migrations/1.sql
rm db/migrations/1.sql
rm -rf db
mv db/migrations/1.sql /tmp/
mv new.sql db/migrations/
cp a.sql db/migrations/2.sql
sed -i 's/a/b/' db/migrations/1.sql
sed -i.bak -e 's/a/b/' db/migrations/1.sql
echo x | sudo tee -a db/migrations/1.sql
git rm db/migrations/1.sql
: > keys/site.pem
cd db && ls && cd - && rm db/migrations/1.sql
cd "$(git rev-parse --show-toplevel)" && rm db/migrations/1.sql
rm db/{migrations/1.sql,seed.sql}
python -u -m pip install x
npx npm@latest install
echo '// @ts-ignore' >> a.ts
""".strip().splitlines()
DENIED += [
    "bash <<'END'\nnpm install\nEND",
    "npm \\\n  install",
    "ls\nnpm install",
    "cat > db/migrations/3.sql <<END\nselect 1;\nEND",
    "cat <<END > a.ts\n// @ts-ignore\nEND",
]
PASSED = r"""
pnpm install
echo "npm install"
echo npm install
git commit -m "stop using npm install"
git commit -m push --force
grep -r 'npm install' .
npm run install
npm test # npm install
npm uninstall x
command -v npm
man npm install
git push --force-with-lease
git stash push --force
git push && git checkout --force x
rm -rf /tmp/build
curl localhost/x > x.sh
uv pip list
cat db/migrations/1.sql > copy.sql
cp db/migrations/1.sql /tmp/
sed -n 1p db/migrations/1.sql
sed -i 's/db\/migrations/x/' notes.md
sed -i 's/@ts-ignore//' a.ts
wc -l < db/migrations/1.sql 2>&1
(cd db); echo x > migrations/1.sql
grep -rn @ts-ignore . > found.txt
rm db/seed.sql
cp site.pem site.txt
pushd db/migrations; ls; popd; echo x > notes.txt
""".strip().splitlines()
PASSED += [
    "cat > README.md <<'END'\nnpm install\nEND",
    "git commit -m \"$(cat <<'END'\nDrop\n\nnpm install\nEND\n)\"",
]
