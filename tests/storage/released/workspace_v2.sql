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
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    created REAL NOT NULL DEFAULT (strftime('%s', 'now'))  -- seconds since 1970
);
INSERT INTO "deliveries" VALUES(0,'',1798274599.0);
INSERT INTO "deliveries" VALUES(1,'monday',1798274600.0);
CREATE TABLE erased (digest TEXT PRIMARY KEY);
CREATE TABLE guesses (
    first INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    second INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    probability REAL NOT NULL,
    reported INTEGER NOT NULL  -- ids were handed out on it
);
INSERT INTO "guesses" VALUES(23,41,0.998518705368042,1);
INSERT INTO "guesses" VALUES(25,47,9.95658695697784423828e-01,1);
INSERT INTO "guesses" VALUES(1,27,9.9488836526870727539e-01,1);
INSERT INTO "guesses" VALUES(40,43,0.994087278842926,1);
INSERT INTO "guesses" VALUES(5,14,9.92640316486358642578e-01,1);
INSERT INTO "guesses" VALUES(15,37,9.83156442642211914062e-01,1);
INSERT INTO "guesses" VALUES(7,45,9.7811609506607055664e-01,1);
INSERT INTO "guesses" VALUES(21,29,9.76496875286102294921e-01,1);
INSERT INTO "guesses" VALUES(33,35,9.75995838642120361328e-01,1);
INSERT INTO "guesses" VALUES(10,11,9.72601175308227539062e-01,1);
INSERT INTO "guesses" VALUES(3,17,9.70741987228393554687e-01,1);
INSERT INTO "guesses" VALUES(19,31,9.58933293819427490234e-01,1);
INSERT INTO "guesses" VALUES(10,40,9.98785376548767089843e-01,1);
INSERT INTO "guesses" VALUES(1,23,9.98166739940643310546e-01,1);
INSERT INTO "guesses" VALUES(3,47,9.97927546501159667968e-01,1);
INSERT INTO "guesses" VALUES(19,21,9.97114956378936767578e-01,1);
INSERT INTO "guesses" VALUES(7,15,9.93194937705993652343e-01,1);
INSERT INTO "guesses" VALUES(14,35,9.9098020792007446289e-01,1);
INSERT INTO "guesses" VALUES(40,21,5.80600909888744354248e-02,0);
INSERT INTO "guesses" VALUES(47,7,4.88761812448501586914e-02,0);
INSERT INTO "guesses" VALUES(23,40,3.92862707376480102539e-02,0);
INSERT INTO "guesses" VALUES(47,14,0.0107662882655859,0);
INSERT INTO "guesses" VALUES(23,21,1.01946201175451278686e-02,0);
CREATE TABLE ids (image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE);
INSERT INTO "ids" VALUES(1);
INSERT INTO "ids" VALUES(3);
INSERT INTO "ids" VALUES(5);
INSERT INTO "ids" VALUES(7);
INSERT INTO "ids" VALUES(9);
INSERT INTO "ids" VALUES(19);
CREATE TABLE images (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    path TEXT NOT NULL,  -- relative to the workspace
    digest TEXT NOT NULL,  -- SHA-256 of the file
    camera TEXT NOT NULL,
    identity TEXT NOT NULL
, delivery INTEGER NOT NULL DEFAULT 0, track TEXT NOT NULL DEFAULT '', part INTEGER NOT NULL DEFAULT 0, time REAL, box TEXT NOT NULL DEFAULT '');
INSERT INTO "images" VALUES(1,'cam_a/1/000002.png','../monday/cam_a/1/000002.png','79e318f7612c990a08e732b6ba123c2805c39f4d450001f10a4e5b07a5ba4710','cam_a','Ann',1,'1',0,2.0,'');
INSERT INTO "images" VALUES(2,'cam_a/1/000003.png','../monday/cam_a/1/000003.png','6bfae1db6e2cba9a482e4b0fe7cc05eb29bfff0da78fff48e89016d0b06db90b','cam_a','',1,'1',0,3.0,'');
INSERT INTO "images" VALUES(3,'cam_a/10/000020.png','../monday/cam_a/10/000020.png','acd7809533fe8162d858d9d9717dc88ad4b63c1da4eb5db007e042da4ca9e2ad','cam_a','',1,'10',0,20.0,'');
INSERT INTO "images" VALUES(4,'cam_a/10/000021.png','../monday/cam_a/10/000021.png','4b9ed5314bf0e7e57cfd631ad54bf406f27b99aa8f235c534c2b14d050d9ccf8','cam_a','',1,'10',0,21.0,'');
INSERT INTO "images" VALUES(5,'cam_a/11/000022.png','../monday/cam_a/11/000022.png','2737f009558fdf0062bc3a20edfee78af5f16c16495ad8e232fdd1c836928eee','cam_a','',1,'11',0,22.0,'');
INSERT INTO "images" VALUES(6,'cam_a/11/000023.png','../monday/cam_a/11/000023.png','5c973996ca10793a0be3d586c48897d688183cc30c18fde197cd10e21155d29a','cam_a','',1,'11',0,23.0,'');
INSERT INTO "images" VALUES(7,'cam_a/12/000024.png','../monday/cam_a/12/000024.png','bbcaa6590850ed00a3c5e6c5c7a6b74c3a806e17fc3250d11ec9acfcbbefc03d','cam_a','',1,'12',0,24.0,'');
INSERT INTO "images" VALUES(8,'cam_a/12/000025.png','../monday/cam_a/12/000025.png','34381072cdb5f624d5f27ee21536692c516b189cebeecf46f8447e63d3f8af81','cam_a','',1,'12',0,25.0,'');
INSERT INTO "images" VALUES(9,'cam_a/2/000004.png','../monday/cam_a/2/000004.png','ae944e555785db30e9dcd79698940b29e285f146f28b136148277cfacf62e3a0','cam_a','',1,'2',0,4.0,'');
INSERT INTO "images" VALUES(10,'cam_a/2/000005.png','../monday/cam_a/2/000005.png','a18f3fcd054b5ecb29fc5c003074c0d39dbcb67f8164be3c41ca997d080d0c9f','cam_a','',1,'2',0,5.0,'');
INSERT INTO "images" VALUES(11,'cam_a/3/000006.png','../monday/cam_a/3/000006.png','54e782d035e8f560bbc7ad5f81810d5f7f08057117ccdf9ac335b16a1d1943dd','cam_a','',1,'3',0,6.0,'');
INSERT INTO "images" VALUES(12,'cam_a/3/000007.png','../monday/cam_a/3/000007.png','7d364479ecc2ecea8496c8bfac9669a0c8f3f1979b45ea896d274b5b69c074b9','cam_a','',1,'3',0,7.0,'');
INSERT INTO "images" VALUES(13,'cam_a/4/000008.png','../monday/cam_a/4/000008.png','82cddf2cd2d3ad48184bdc5b6dcc166efb75a871323d66b84667cf580d5d7328','cam_a','',1,'4',0,8.0,'');
INSERT INTO "images" VALUES(14,'cam_a/4/000009.png','../monday/cam_a/4/000009.png','a035d04da8cd999c2296683d16a61b67b2768607aa273608816072214fa197cc','cam_a','',1,'4',0,9.0,'');
INSERT INTO "images" VALUES(15,'cam_a/5/000010.png','../monday/cam_a/5/000010.png','a52078880b140a2380e2c11945e7256e171a5864cdce554e11a981564b5b8da2','cam_a','',1,'5',0,10.0,'');
INSERT INTO "images" VALUES(16,'cam_a/5/000011.png','../monday/cam_a/5/000011.png','396f1de4ce63b8b15e655b79c63cd94acbc5e2c2aa4de8013678aec90899f35b','cam_a','',1,'5',0,11.0,'');
INSERT INTO "images" VALUES(17,'cam_a/6/000012.png','../monday/cam_a/6/000012.png','a77f7373541a4f2c10d7d1da0488f931ebe7053e77c44b61fe2826ab619bb419','cam_a','',1,'6',0,12.0,'');
INSERT INTO "images" VALUES(18,'cam_a/6/000013.png','../monday/cam_a/6/000013.png','34af2f7861b3e10b3e91efa8f591d139cba6e4e281c5997eeaf2acbc26af247f','cam_a','',1,'6',0,13.0,'');
INSERT INTO "images" VALUES(19,'cam_a/7/000014.png','../monday/cam_a/7/000014.png','d98a6b1783ef6b02de4dda55fce20e1bbfc7319537ebde7029b09255b113979f','cam_a','',1,'7',0,14.0,'');
INSERT INTO "images" VALUES(20,'cam_a/7/000015.png','../monday/cam_a/7/000015.png','1ce43b354fa2a732a47a693a54d0df58ce8908f102f817ba3e2a5def68bee723','cam_a','',1,'7',0,15.0,'');
INSERT INTO "images" VALUES(21,'cam_a/8/000016.png','../monday/cam_a/8/000016.png','a51bf5dd923b762cec9d5451b7defdcda48e05bd703447de336a7a8cd943f5b2','cam_a','',1,'8',0,16.0,'');
INSERT INTO "images" VALUES(22,'cam_a/8/000017.png','../monday/cam_a/8/000017.png','f9bf683cb1b9d8867076a321b8eac4e7a54fc8317c20438fc7ba94f8b060bdf0','cam_a','',1,'8',0,17.0,'');
INSERT INTO "images" VALUES(23,'cam_a/9/000018.png','../monday/cam_a/9/000018.png','ad3b35e07aa5ed2a61adc32adb9b487a25e5814ce72ce967b66607c87b269d59','cam_a','',1,'9',0,18.0,'');
INSERT INTO "images" VALUES(24,'cam_a/9/000019.png','../monday/cam_a/9/000019.png','7568e97eb7d1fe4019030339b854e9077c1e004e4b485c4014009bd06312e800','cam_a','',1,'9',0,19.0,'');
INSERT INTO "images" VALUES(25,'cam_b/1/000002.png','../monday/cam_b/1/000002.png','e044127db5d4c757858c37b0bff42fced21f23237a7a4ae801721e8c1636f52e','cam_b','',1,'1',0,2.0,'');
INSERT INTO "images" VALUES(26,'cam_b/1/000003.png','../monday/cam_b/1/000003.png','c494b63d9b864a371e09d7274522a89d44c0f80a4e83108bc984a7c4749d1e42','cam_b','',1,'1',0,3.0,'');
INSERT INTO "images" VALUES(27,'cam_b/10/000020.png','../monday/cam_b/10/000020.png','c6996b55f11fe0319746ef3c758b31bf3cf4b1403310932838657a93d12842da','cam_b','',1,'10',0,20.0,'');
INSERT INTO "images" VALUES(28,'cam_b/10/000021.png','../monday/cam_b/10/000021.png','ab34e8ae7956490f5100e2ce9c870b14352e9397de23dd8603aa2f7f658af8b5','cam_b','',1,'10',0,21.0,'');
INSERT INTO "images" VALUES(29,'cam_b/11/000022.png','../monday/cam_b/11/000022.png','b445879cae5763c300dfdcc8b2fbc7ab621afce8846c2d0955fa3388ab97d2f6','cam_b','',1,'11',0,22.0,'');
INSERT INTO "images" VALUES(30,'cam_b/11/000023.png','../monday/cam_b/11/000023.png','3d6d88ae58ea1cc8d1e1b6bbf99c3486e3f4f74c0805e1a1bf2595af4efe345b','cam_b','',1,'11',0,23.0,'');
INSERT INTO "images" VALUES(31,'cam_b/12/000024.png','../monday/cam_b/12/000024.png','4ca482735d201317fe917c66ca384002f1be0c6cec32aa40aebe8c91b725aacb','cam_b','',1,'12',0,24.0,'');
INSERT INTO "images" VALUES(32,'cam_b/12/000025.png','../monday/cam_b/12/000025.png','62f35a82a38ff303393f49e5b189d7c1741479ffc57b5197c66ce6f65c5528ba','cam_b','',1,'12',0,25.0,'');
INSERT INTO "images" VALUES(33,'cam_b/2/000004.png','../monday/cam_b/2/000004.png','7de71710ba1a9ad54c971608f4c08b5ce562899853eec47756a3f71985274571','cam_b','',1,'2',0,4.0,'');
INSERT INTO "images" VALUES(34,'cam_b/2/000005.png','../monday/cam_b/2/000005.png','a5b818af8035b2ec64c546dcc05b0600ccbb0ab4eca6198638d21f55105d7670','cam_b','',1,'2',0,5.0,'');
INSERT INTO "images" VALUES(35,'cam_b/3/000006.png','../monday/cam_b/3/000006.png','30a06c07de872a4a870a4beb0af4d7d47d38f4875b12aacce1f734091f01f225','cam_b','',1,'3',0,6.0,'');
INSERT INTO "images" VALUES(36,'cam_b/3/000007.png','../monday/cam_b/3/000007.png','4eb1534eb9c19ea2d9613bbef33657e2422eb964da41cf17a0c161b3dd9e216a','cam_b','',1,'3',0,7.0,'');
INSERT INTO "images" VALUES(37,'cam_b/4/000008.png','../monday/cam_b/4/000008.png','7e56cf5c4d81fb7c152849514c1b42a89c8d28c3f9fa64b59a9e9b1ab33b20d8','cam_b','',1,'4',0,8.0,'');
INSERT INTO "images" VALUES(38,'cam_b/4/000009.png','../monday/cam_b/4/000009.png','bd90a1aa5de1bafd813cfec510816c0e027556f3fa7e782463c6c2278c5065d5','cam_b','',1,'4',0,9.0,'');
INSERT INTO "images" VALUES(39,'cam_b/5/000010.png','../monday/cam_b/5/000010.png','cd1ae18bdbb2b96ddd830c801202234af18446f260e782c718576b76c2f03387','cam_b','',1,'5',0,10.0,'');
INSERT INTO "images" VALUES(40,'cam_b/5/000011.png','../monday/cam_b/5/000011.png','6001422db930218be96ea73052f4e95531749303a112426705c5acd5e80a7082','cam_b','',1,'5',0,11.0,'');
INSERT INTO "images" VALUES(41,'cam_b/6/000012.png','../monday/cam_b/6/000012.png','b59064874d3d04ef69ba4bb8bbf052ee64a6921071f8520fec3184edc08f1d31','cam_b','',1,'6',0,12.0,'');
INSERT INTO "images" VALUES(42,'cam_b/6/000013.png','../monday/cam_b/6/000013.png','6d6e97d4ea2e93f9dfbb31eb076ef6c0ecb47d4ce6ec383c384a8933801572a7','cam_b','',1,'6',0,13.0,'');
INSERT INTO "images" VALUES(43,'cam_b/7/000014.png','../monday/cam_b/7/000014.png','383697cbce133c927dc06a19df731de04005c146b4f65414c0fa1e0c731c42f4','cam_b','',1,'7',0,14.0,'');
INSERT INTO "images" VALUES(44,'cam_b/7/000015.png','../monday/cam_b/7/000015.png','5a2067457096e8a532d362a93026c5dbacd06e4df926d2b1f751e226e9d1e57d','cam_b','',1,'7',0,15.0,'');
INSERT INTO "images" VALUES(45,'cam_b/8/000016.png','../monday/cam_b/8/000016.png','017da67a7aa83aaffa8b433c335de14d75ba4b961e02d8cc1f4c907963eb8d6f','cam_b','',1,'8',0,16.0,'');
INSERT INTO "images" VALUES(46,'cam_b/8/000017.png','../monday/cam_b/8/000017.png','dbe5ce0fffbdc1934ae63061a0ba26adcfd0991695d5e3b9a7b1ce3c56a27f0d','cam_b','',1,'8',0,17.0,'');
INSERT INTO "images" VALUES(47,'cam_b/9/000018.png','../monday/cam_b/9/000018.png','d0089d856175b05b9a3be6c8e891ebdbe5d068c194d9b4ae408cb1a9436c9ca4','cam_b','',1,'9',0,18.0,'');
INSERT INTO "images" VALUES(48,'cam_b/9/000019.png','../monday/cam_b/9/000019.png','c38196594465caa35b672dc43d9590f1f2dd12986a51384cd4d73122113cf7a2','cam_b','',1,'9',0,19.0,'');
CREATE TABLE models (
    number INTEGER PRIMARY KEY,
    answers INTEGER NOT NULL,
    last_image INTEGER NOT NULL,  -- it was fitted on no image with a higher id
    created TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
INSERT INTO "models" VALUES(1,0,48,'2026-12-26 08:43:21');
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('revision','3');
INSERT INTO "settings" VALUES('options','{"features": "lomo", "selector": "best_first", "one_to_one": false, "label_noise": 0.0, "give_up": 0.02, "self_link": true}');
INSERT INTO "settings" VALUES('examined_up_to','48');
INSERT INTO "settings" VALUES('linked_revision','2');
INSERT INTO "settings" VALUES('linked_up_to','48');
INSERT INTO "settings" VALUES('model','1');
INSERT INTO "settings" VALUES('models_made','1');
INSERT INTO "settings" VALUES('fitted_revision','2');
INSERT INTO "settings" VALUES('gain','null');
CREATE TABLE vectors (  -- the user's own, as little-endian float32
    image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    vector BLOB NOT NULL
);
CREATE INDEX guesses_by_first ON guesses (first);
CREATE INDEX guesses_by_second ON guesses (second);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('deliveries',1);
INSERT INTO "sqlite_sequence" VALUES('images',48);
COMMIT;
PRAGMA user_version = 2;
