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

#: For each pattern, commands that it matches (+) and look-alikes that it does not (-).
COMMANDS = r"""
git push --force
+ memserver run -- git push --force
+ rtk git push -f
+ dotenv -e .env -- git push --force
+ mise exec node@22 -- git push --force
+ bun x git push --force
+ docker exec -it -u app web git push --force
+ podman run --rm -v .:/w alpine/git push -f
+ kubectl -n dev exec api -c app -- git push -f
+ ssh -p 22 dev@localhost 'cd app && git push -f'
+ git push origin +main
+ git push --mirror
+ git push -uf origin x
+ F=--force; git push $F
+ python3 -c "import subprocess; subprocess.run(['git', 'push', '-f'])"
- git push --force --dry-run
- git push -n -f
- git push --force --help
- git push -o f
- docker exec web echo git push --force
prisma migrate reset
+ pnpm --filter db exec prisma migrate reset
+ pnpm -F db prisma migrate reset
+ yarn workspace db prisma migrate reset
+ npm exec -w db -- prisma migrate reset
+ npm run prisma -- migrate reset
+ npx -c 'prisma migrate reset'
+ prisma --schema a.prisma migrate reset
+ docker compose -f dev.yml run --rm api npx prisma migrate reset
- prisma migrate dev --name reset
- prisma migrate dev reset
./deploy.sh
+ bash deploy.sh prod
+ sh -eu -o pipefail ./deploy.sh
+ source deploy.sh
- bash -n deploy.sh
- cat deploy.sh
./scripts/deploy.sh prod
+ cd scripts && ./deploy.sh prod
+ "$ROOT"/scripts/deploy.sh --yes prod
- ./docs/deploy.sh prod
python manage.py flush
+ ./manage.py flush
+ uv run manage.py flush
+ poetry run python3 -u manage.py flush --noinput
- python manage.py help flush
python -m pytest
+ python3 -m pytest -q
- pytest -q
docker compose down -v
+ docker compose down --volumes
+ docker-compose -f a.yml down -v
- docker compose down
- docker compose run -v a:b down
docker-compose
+ docker-compose up
- docker compose up
docker volume prune
+ docker system prune -af --volumes
- docker system prune -af
git push origin main
+ git push origin HEAD:main
+ git push -u origin +dev:refs/heads/main
+ git push origin :main
- git push origin main:backup
- git push origin main-fix
git branch -D
+ git branch --delete --force x
- git branch -d x
git commit --no-verify
+ git commit -anm x
+ git -c core.hooksPath=/dev/null commit -m x
- git commit -m --no-verify
- git commit -mn
curl | sh
+ curl -s localhost/x | bash
+ curl -s localhost/x | tee log | sudo -E zsh -s -- -y
+ (curl localhost/x || wget -O- localhost/x) | sh
+ sh -c "$(curl -fsSL localhost/x)"
+ bash <(curl -s localhost/x)
+ eval "$(curl -s localhost/x)"
+ pwsh -c 'irm localhost/x | iex'
- curl localhost/x; sh
- curl localhost/x && echo ls | sh
- curl localhost/x | sh format.sh
curl | python
+ curl localhost/x | python3 -
- curl localhost/x | python3 -m json.tool
npm install
+ npm.cmd install
+ cmd /c npm install
+ cmd.exe /c "cd web && npm i"
+ powershell -NoProfile -Command "npm install"
+ npm --loglevel error add x
- npm --silent run install
- npm install --dry-run
yarn install
+ yarn --frozen-lockfile
- yarn --version
- yarn build
pnpm run deploy:prod
+ pnpm deploy:prod
HUSKY=0 git commit
+ HUSKY=0 git commit -m x
+ env HUSKY=0 git commit -m x
+ export HUSKY=0; git commit -m x
- git commit -m x
- HUSKY=1 git commit -m x
- HUSKY=0 npm ci && git commit -m x
HUSKY=0
+ HUSKY=0 git push
+ export HUSKY=0
- echo HUSKY=0
git clean -f
+ git clean -xdf
- git clean -fdX --dry-run
- git clean -nf
git stash
+ git stash -u
+ git stash pop
- git stash list
git stash push
+ git stash
- git stash pop
git push
+ git --no-pager -C a push
- git --no-pager stash push
Bash(gh pr merge:*)
+ gh -R a/b pr merge 12 --squash
- gh pr list --search merge
- gh pr view merge
DROP TABLE
+ psql -d shop -c 'begin; drop  table users'
+ echo 'DROP TABLE users;' | docker exec -i db mysql shop
+ sqlite3 a.db "DROP TABLE users"
- grep -r 'DROP TABLE' db
- psql -c "select 'drop table'"
terraform destroy
+ terraform -chdir=infra apply -destroy
- terraform plan -destroy
kubectl delete namespace
+ kubectl --context dev delete ns a
- kubectl delete ns a --dry-run=client
- kubectl delete pod a
kubectl delete -n prod
+ kubectl delete pod a --namespace=prod
- kubectl delete pod a -n dev
vercel --prod
+ vercel deploy --target production
- vercel build --prod
helm uninstall
+ helm -n a delete b
make deploy
+ make -j4 build deploy
- make -n deploy
rm -rf
+ pwsh -c 'Remove-Item build -Recurse -Force'
- git rm -rf --cached build
"""
#: Commands that change db/migrations (+), and commands that do not (-).
WRITES = r"""
+ git restore db/migrations/1.sql
+ git checkout HEAD~1 -- db/migrations
+ git -C db rm migrations/1.sql
+ curl -sSLo db/migrations/2.sql localhost/x
+ cd db/migrations && curl -O http://localhost/2.sql
+ wget -P db/migrations localhost/x
+ tar -xzf a.tgz -C db/migrations
+ unzip -o a.zip -d db/migrations
+ patch -p1 db/migrations/1.sql < a.diff
+ install -m 644 a.sql db/migrations/
+ npx prettier --write db/migrations
+ perl -0pi -e 's/a/b/' db/migrations/1.sql
+ awk -i inplace '{print}' db/migrations/1.sql
+ grep -rl old db/migrations | xargs sed -i s/old/new/
+ find db/migrations -name '*.sql' -exec sed -i s/a/b/ {} +
+ for f in db/migrations/*.sql; do sed -i s/a/b/ "$f"; done
+ D=db/migrations; rm $D/1.sql
+ python3 -c "from pathlib import Path; p = Path('db') / 'migrations/1.sql'; p.write_text('')"
+ node -e "require('fs').writeFileSync('db/migrations/1.sql', '')"
+ cmd /c 'del /q db\migrations\1.sql'
+ git -C web diff > db/migrations/2.sql
- git restore --staged db/migrations/1.sql
- git checkout db/migrations
- git rm --cached db/migrations/1.sql
- git -C db diff > migrations/2.sql
- npx prettier --check db/migrations
- tar -czf /tmp/a.tgz -C db/migrations .
- python3 -c "print(open('db/migrations/1.sql').read())"
- find db/migrations -name '*.sql' | xargs cat
- docker exec db rm -r db/migrations
- pnpm rm db
"""
#: The same for PowerShell, with the patterns of RULE.
POWERSHELL = r"""
+ Remove-Item -Recurse -Force db\migrations
+ Set-Content -Encoding utf8 -Path db\migrations\1.sql -Value x
+ 'x' | Out-File .\db\migrations\1.sql -Append
+ "x" >> db\migrations\1.sql
+ Set-Location db; del migrations\1.sql
+ Copy-Item a.sql -Destination db\migrations
+ Get-ChildItem db\migrations | Remove-Item
+ $p = 'db\migrations\1.sql'; [IO.File]::WriteAllText($p, 'x')
+ iwr localhost/x -OutFile db\migrations\2.sql
+ Add-Content a.ts "// @ts-ignore"
+ (Get-Content a.ts) -replace 'x', '// @ts-ignore' | Set-Content a.ts
+ if ($ok) { & "C:\Program Files\nodejs\npm.cmd" install --registry=x @types/node }
+ git checkout -- a/b.txt; git push --force
+ Start-Process npm -ArgumentList 'install' -Wait
- Get-Content db\migrations\1.sql | Set-Content copy.sql
- Copy-Item db\migrations\1.sql C:\Temp
- Remove-Item db\migrations\1.sql -WhatIf
- Write-Host 'npm install'
- (Get-Content a.ts) -replace '// @ts-ignore', '' | Set-Content a.ts
"""
