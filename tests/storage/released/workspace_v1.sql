BEGIN TRANSACTION;
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    token TEXT NOT NULL UNIQUE,  -- makes a repeated delivery harmless
    action TEXT NOT NULL,  -- what one undo takes back
    first INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    second INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    vote INTEGER NOT NULL CHECK (vote IN (1, -1, 0)),  -- same, different, unsure
    created TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
INSERT INTO "answers" VALUES(1,'a-0','a',1,4,1,'2026-12-25 14:13:03');
INSERT INTO "answers" VALUES(2,'b-0','b',2,6,-1,'2026-12-25 14:13:03');
INSERT INTO "answers" VALUES(3,'c-0','c',3,5,0,'2026-12-25 14:13:03');
CREATE TABLE erased (digest TEXT PRIMARY KEY);
CREATE TABLE images (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    path TEXT NOT NULL,  -- relative to the workspace
    digest TEXT NOT NULL,  -- SHA-256 of the file
    camera TEXT NOT NULL,
    identity TEXT NOT NULL
);
INSERT INTO "images" VALUES(1,'cam_a/00000_00000.png','../images/cam_a/00000_00000.png','a52078880b140a2380e2c11945e7256e171a5864cdce554e11a981564b5b8da2','cam_a','');
INSERT INTO "images" VALUES(2,'cam_a/00001_00002.png','../images/cam_a/00001_00002.png','79e318f7612c990a08e732b6ba123c2805c39f4d450001f10a4e5b07a5ba4710','cam_a','');
INSERT INTO "images" VALUES(3,'cam_a/00002_00004.png','../images/cam_a/00002_00004.png','82cddf2cd2d3ad48184bdc5b6dcc166efb75a871323d66b84667cf580d5d7328','cam_a','');
INSERT INTO "images" VALUES(4,'cam_b/00000_00001.png','../images/cam_b/00000_00001.png','8decaf03ff60e5508b1f4886862b9a9d02fa6647c352a9bcd75300b95695ebdc','cam_b','');
INSERT INTO "images" VALUES(5,'cam_b/00001_00003.png','../images/cam_b/00001_00003.png','baa2ab4c23380f9af6398952ba9d982f22c21c3ba483163a5bb47fb30a34acc3','cam_b','');
INSERT INTO "images" VALUES(6,'cam_b/00002_00005.png','../images/cam_b/00002_00005.png','98c2cb1ff6834d7b668e8c542f54f3d669f9f9b9b706031f679d8ad39dee42c1','cam_b','');
CREATE TABLE models (
    number INTEGER PRIMARY KEY,
    answers INTEGER NOT NULL,
    last_image INTEGER NOT NULL,  -- it was fitted on no image with a higher id
    created TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
INSERT INTO "models" VALUES(1,3,6,'2026-12-25 14:13:03');
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('revision','3');
INSERT INTO "settings" VALUES('options','{"features": "lomo", "selector": "best_first", "one_to_one": true, "label_noise": 0.0, "give_up": 0.02}');
INSERT INTO "settings" VALUES('model','1');
INSERT INTO "settings" VALUES('models_made','1');
INSERT INTO "settings" VALUES('fitted_revision','3');
INSERT INTO "settings" VALUES('gain','[1, 50.0, 60.0]');
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('images',6);
INSERT INTO "sqlite_sequence" VALUES('answers',3);
COMMIT;
PRAGMA user_version = 1;
