import shutil


def test_one_project_across_subfolders_worktrees_clones_moves_and_remotes(store):
    store.add("A fact.")
    (store.project / "sub").mkdir()
    store.git("worktree", "add", "-q", store.folder / "tree")
    store.git("clone", "-q", store.project, store.folder / "clone")
    store.git("remote", "add", "origin", "https://user:s3cretT0ken@example.com/acme/shop.git")
    for folder in ("shop/sub", "tree", "clone"):
        assert store.texts(cwd=store.folder / folder) == ["A fact."]
    moved = shutil.move(store.project, store.folder / "moved")
    assert store.texts(cwd=moved) == ["A fact."]
    assert store.texts(cwd=store.repository("shop")) == []
    assert b"s3cretT0ken" not in store.stored_bytes()
    assert store.git("status", "--porcelain", cwd=moved) == ""


def test_a_folder_keeps_its_memories_as_it_becomes_a_repository(store):
    folder = store.folder / "young"
    folder.mkdir()
    store.add("Before git.", cwd=folder)
    store.git("init", "-q", cwd=folder)
    store.add("Before a commit.", cwd=folder)
    store.git("commit", "-q", "--allow-empty", "-m", "First", cwd=folder)
    store.add("After.", cwd=folder)
    store.git("clone", "-q", folder, store.folder / "copy")
    assert len(store.texts(cwd=store.folder / "copy")) == 3


def test_an_empty_repository_that_pulls_a_known_history_joins_it(store):
    store.add("Known.")
    folder = store.folder / "empty"
    store.git("init", "-q", folder)
    store.add("Early.", cwd=folder)
    store.git("pull", "-q", store.project, "main", cwd=folder)
    assert store.texts(cwd=folder) == store.texts() == ["Early.", "Known."]
    assert store.json("doctor")["ok"]


def test_a_shallow_clone_is_known_by_its_remote(box):
    box.git("commit", "-q", "--allow-empty", "-m", "Second")
    box.git("remote", "add", "origin", "git@example.com:acme/shop.git")
    box.add("A fact.")
    shallow = box.folder / "shallow"
    box.git("clone", "-q", "--depth=1", box.project.as_uri(), shallow)
    box.git("remote", "set-url", "origin", "https://token@example.com/acme/shop", cwd=shallow)
    assert box.texts(cwd=shallow) == ["A fact."]


def test_the_home_folder_is_no_project(box):
    assert "--project" in box.cli("remember", "A fact.", cwd=box.user_home, fails=True).err
    box.add("A fact.", "--project", box.project, cwd=box.user_home)
    assert box.texts("--project", box.project, "list", cwd=box.user_home) == ["A fact."]
