BEGIN TRANSACTION;
CREATE TABLE approvals (
	id VARCHAR NOT NULL, 
	tenant VARCHAR NOT NULL, 
	client_id VARCHAR NOT NULL, 
	fingerprint VARCHAR NOT NULL, 
	resource VARCHAR NOT NULL, 
	type VARCHAR NOT NULL, 
	identifier VARCHAR NOT NULL, 
	revision INTEGER NOT NULL, 
	stated_by VARCHAR NOT NULL, 
	attested BOOLEAN NOT NULL, 
	on_behalf_of VARCHAR, 
	not_after BIGINT NOT NULL, 
	policy_version VARCHAR NOT NULL, 
	role VARCHAR, 
	audience VARCHAR NOT NULL, 
	votes_needed INTEGER NOT NULL, 
	method VARCHAR NOT NULL, 
	valid_for INTEGER NOT NULL, 
	named_person_id VARCHAR, 
	named_role VARCHAR, 
	asked_method VARCHAR NOT NULL, 
	scope VARCHAR NOT NULL, 
	binding_code VARCHAR NOT NULL, 
	binding_message VARCHAR, 
	state VARCHAR NOT NULL, 
	deadline BIGINT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	changed_at DOUBLE NOT NULL, 
	approved_at BIGINT, 
	claimed_at BIGINT, 
	claimed_with VARCHAR, 
	claimed_under JSON, 
	stopped BOOLEAN NOT NULL, 
	reason VARCHAR, 
	comment VARCHAR, 
	execution_id VARCHAR, 
	PRIMARY KEY (id), 
	FOREIGN KEY(fingerprint) REFERENCES revisions (fingerprint), 
	FOREIGN KEY(named_person_id) REFERENCES people (id)
);
INSERT INTO "approvals" VALUES('ap-c5abe8488222d015340183d3','acme','restock-agent','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','http://localhost:20458','purchase','pr-e715d52f2263389b4824fd02',1,'resource',1,NULL,1798306402,'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','purchasing','role:purchasing',1,'session',900,NULL,NULL,'session','openid','MN9-TDQ',NULL,'executed',1798220902,1.79822000266583132744e+09,1.79822000303982543947e+09,1798220002,1798220002,'KLPkBE4Tf6pi0X2wvCGn164d17-bdvh3RsgMGwC-Oao','{"rule": {"policy_version": "sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4", "role": "purchasing", "votes_needed": 1, "method": "session"}, "voters": ["person-1a86d6be4f8d415cf9129cac"]}',0,NULL,NULL,'ex-e2225c263ed7d9ec5203f929');
INSERT INTO "approvals" VALUES('ap-d27b68a713ee8fd720b7c75b','acme','restock-agent','sha256:f22b23554e1d319dd68bfb30bf63c5d6ad08b9282e184502f426095ed229863c','http://localhost:20458','purchase','pr-e6a1d95ec49d85fc216e791f',1,'resource',1,NULL,1798306403,'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','purchasing','role:purchasing',1,'session',900,NULL,NULL,'session','openid','395-KK5',NULL,'denied',1798223603,1.79822000310241293902e+09,1.79822000316977167132e+09,NULL,NULL,NULL,NULL,0,NULL,'Too early, señor',NULL);
INSERT INTO "approvals" VALUES('ap-902e3e84b07fa10e6941c733','acme','restock-agent','sha256:014e546953564bb03c8c00b7069c20bd9ef78858ab13d0a65a1365d2f00de52d','http://localhost:20458','purchase','pr-5cd44079e262150b2feae290',1,'resource',1,NULL,1798306403,'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','purchasing','role:purchasing',1,'session',900,NULL,NULL,'session','openid','TT6-HWF',NULL,'pending',1798223603,1.79822000322454237939e+09,1.79822000322454237939e+09,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
CREATE TABLE audit (
	id INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	event VARCHAR NOT NULL, 
	outcome VARCHAR NOT NULL, 
	request_id VARCHAR, 
	object_id VARCHAR, 
	tenant VARCHAR, 
	client_id VARCHAR, 
	person_id VARCHAR, 
	credential VARCHAR, 
	token_id VARCHAR, 
	tool VARCHAR, 
	tool_version VARCHAR, 
	risk VARCHAR, 
	revision VARCHAR, 
	fingerprint VARCHAR, 
	policy_version VARCHAR, 
	approval_id VARCHAR, 
	idempotency_key VARCHAR, 
	response VARCHAR, 
	detail VARCHAR, 
	salt VARCHAR, 
	text_hash VARCHAR, 
	hash VARCHAR, 
	position BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "audit" VALUES(1,1.79822000206161642073e+09,'person','added','test',NULL,'acme',NULL,'person-1a86d6be4f8d415cf9129cac',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'6a21a4d40730c6cbb5609dbeb4d1fac599a1f4db4d5f6c949b6ef36f12156128',1);
INSERT INTO "audit" VALUES(2,1.79822000206161642073e+09,'person','roles-set','test',NULL,'acme',NULL,'person-1a86d6be4f8d415cf9129cac',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'purchasing','689bfcab071cdb650e5d7adb','8402bb078ac56948d18b63230df68efb0280cb105febc949adde69cdad48c8d2','4fb0ee53297bd57353331e6056c88507219cc27a88feb944a7e00d76228c1ff0',2);
INSERT INTO "audit" VALUES(3,1.79822000206161642073e+09,'person','added','test',NULL,'acme',NULL,'person-1bcc985e23a5734edf48c5a0',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'de93ee72d85b60364b47de11aabdabc314a9915bb340b9b83ec5c124d8e1b84e',3);
INSERT INTO "audit" VALUES(4,1.79822000206161642073e+09,'person','roles-set','test',NULL,'acme',NULL,'person-1bcc985e23a5734edf48c5a0',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'purchasing','a05536ec69664c208d499028','c118e48543a3206615ad70ac67f5038934c905cd5ef47072c934da391a6c2ba6','a11189eb8e04e0c19889668ce3acdffe22f9396ab1fb4bd9da1ef6c5b9931a07',4);
INSERT INTO "audit" VALUES(5,1.79822000206161642073e+09,'person','added','test',NULL,'acme',NULL,'person-ea1506493c9afe259fb190c2',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'0000f3b88efb041b1924e9439bbad1a8c60491a94d8f1d3af8d0c595a44d428e',5);
INSERT INTO "audit" VALUES(6,1.79822000206161642073e+09,'person','roles-set','test',NULL,'acme',NULL,'person-ea1506493c9afe259fb190c2',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'',NULL,NULL,'bb67eb059f62c193db3df43dc855c863f3470399adee2185f9e05e06b5927882',6);
INSERT INTO "audit" VALUES(7,1.79822000206161642073e+09,'person','added','test',NULL,'globex',NULL,'person-45c8f0a5b0d932448d7308b0',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'6600a3c67637525106108aff7b27bd105bd28c9a1ae52932eaf1aca8398156d0',7);
INSERT INTO "audit" VALUES(8,1.79822000206161642073e+09,'person','roles-set','test',NULL,'globex',NULL,'person-45c8f0a5b0d932448d7308b0',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'purchasing','bc22beb3df15252d237489fe','a08119b9e7e7acc839a46354dd32fbb5d7e8ab42dca4a353447213c2649b5bfa','1b6ae7efa6cfbf69530c0f57c249d99defc764907e823b20e430d53ed3705b69',8);
INSERT INTO "audit" VALUES(9,1.79822000206161642073e+09,'person','added','test',NULL,'acme',NULL,'person-b8f47dcbe3fc4a32faabc428',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'24872356fc34487f935478163cea41f59e39aff9d7b061a9ebef43a11fc6845c',9);
INSERT INTO "audit" VALUES(10,1.79822000206161642073e+09,'person','roles-set','test',NULL,'acme',NULL,'person-b8f47dcbe3fc4a32faabc428',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'',NULL,NULL,'30014ae87853b719525b416c5d9e36c808161ecb973528733d13783fe39d234a',10);
INSERT INTO "audit" VALUES(11,1.79822000206161642073e+09,'person','added','test',NULL,'acme',NULL,'person-519f4cccc1f23954f115746d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'0d2647216f104bd883e3eae2ff7fcc11d2efcdfc9857b7e67b8b684fea50598c',11);
INSERT INTO "audit" VALUES(12,1.79822000206161642073e+09,'person','roles-set','test',NULL,'acme',NULL,'person-519f4cccc1f23954f115746d',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'',NULL,NULL,'4b16a3549eb0f6ff64483c1b7778f9d3d97f8b79dd7d63952d4fa9626f4069de',12);
INSERT INTO "audit" VALUES(13,1.79822000220851349831e+09,'session','started','req-1a2ae43b387fe380b27bcb11af9',NULL,NULL,NULL,'person-1a86d6be4f8d415cf9129cac',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'303','pwd','be23783988a8f924f9779bd7','7fcb0b979aafeee5ebef46c36dea01f7b7a7c7e91bab0b76de1b3d57cc33ff28','de08aa7ea38bcadd04dc469ea324858c71778c02a20356eb815c45cb818bc264',13);
INSERT INTO "audit" VALUES(14,1.7982200023100118637e+09,'invitation','issued','test',NULL,'acme',NULL,'person-1a86d6be4f8d415cf9129cac',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'88b51cd5c7231d04456a650abef4e29b55372d5d3fe47967ffefd913a49df3ea',14);
INSERT INTO "audit" VALUES(15,1.79822000253062510492e+09,'passkey','enrolled','req-1a2ae43b4e183d20c35dba651d6',NULL,'acme',NULL,'person-1a86d6be4f8d415cf9129cac','ozmbMXStPd7iv6JPJIJbtg',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'303',NULL,NULL,NULL,'2c55c8be52054f54d5c2684b39e445e3ce4c7d306664b8286edbf3a8798e656c',15);
INSERT INTO "audit" VALUES(16,1.79822000253062510492e+09,'session','ended','req-1a2ae43b4e183d20c35dba651d6',NULL,'acme',NULL,'person-1a86d6be4f8d415cf9129cac',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'303',NULL,NULL,NULL,'f47e23f4897acb5d11c817665155585c84bd22b47acff60866d68aa0c92f5720',16);
INSERT INTO "audit" VALUES(17,1.79822000253062510492e+09,'session','started','req-1a2ae43b4e183d20c35dba651d6',NULL,'acme',NULL,'person-1a86d6be4f8d415cf9129cac','ozmbMXStPd7iv6JPJIJbtg',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'303','pop','72ab8640d1f60c490ca2f864','02517dc7a89b0b1a6580e6860458c5077689534c2198b98d6cc91fe4f7dd3fd9','501a44d375567d19d6823f3f02c1c175a3d9ec7886c30f1f2d8672caf576d93c',17);
INSERT INTO "audit" VALUES(18,1.79822000260456705093e+09,'token','issued','req-1a2ae43b529895e26365fd2c631',NULL,'acme','restock-agent',NULL,'WL8A10BlWIQO5U7bMOBUsDjUT8zLR3LpLwYCdONOEt8','C-Moy4j3bl__Bs7v8PN5r58pdD7QAfdirZoXUOsjEuU',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'200','http://localhost:20458','92c615a60063e2eca2bc6d7c','c432ad2e2058f56f561e97d94ea45f430d2c3a841d8a23447527770ca1e3bbfb','121336b1aee28c899c433fc3e2c97d58934cdaee18c2c7741b79da6407569dbd',18);
INSERT INTO "audit" VALUES(19,1.79822000266583132744e+09,'approval','pending','req-1a2ae43b567eddd6c9efca13a79','pr-e715d52f2263389b4824fd02','acme','restock-agent',NULL,'Qe2oBB8anUuL_bq81vgW4Qm8yuAgvI2eGA3UCtC0Hr8',NULL,'purchase',NULL,'high_impact','1','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','ap-c5abe8488222d015340183d3',NULL,'200',NULL,NULL,NULL,'5b25509f084e95fa99d0fdbe35c1bb1ae5e0b1c1356291eda6996af746b443e0',19);
INSERT INTO "audit" VALUES(20,1.7982200027182784081e+09,'vote','approve','req-1a2ae43b59b0ba360ceb266f037','pr-e715d52f2263389b4824fd02','acme',NULL,'person-1a86d6be4f8d415cf9129cac','ozmbMXStPd7iv6JPJIJbtg',NULL,'purchase',NULL,'high_impact','1','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','ap-c5abe8488222d015340183d3',NULL,'303','role=purchasing method=passkey','c5bb6be4fb5fc26d61ddc2fe','0c4427aba26e4977b8bebb4ca1c6df604b8129910f9c10e008e561f13e1003a6','71a08dc8f52253b7481fdee9d147f6d574af8d2c22224a55e24b0d28dc955e41',20);
INSERT INTO "audit" VALUES(21,1.7982200027182784081e+09,'approval','approved','req-1a2ae43b59b0ba360ceb266f037','pr-e715d52f2263389b4824fd02','acme',NULL,'person-1a86d6be4f8d415cf9129cac',NULL,NULL,'purchase',NULL,'high_impact','1','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','ap-c5abe8488222d015340183d3',NULL,'303',NULL,NULL,NULL,'fdbeb3922045ce2933ef7701eac272564f81b1ecfe7f221fb025ceea13dda5bc',21);
INSERT INTO "audit" VALUES(22,1.79822000293171453469e+09,'token','issued','req-1a2ae43b6714380e7ee5a96d9ca','pr-e715d52f2263389b4824fd02','acme','restock-agent','person-1a86d6be4f8d415cf9129cac','WL8A10BlWIQO5U7bMOBUsDjUT8zLR3LpLwYCdONOEt8','KLPkBE4Tf6pi0X2wvCGn164d17-bdvh3RsgMGwC-Oao','purchase',NULL,'high_impact','1','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','ap-c5abe8488222d015340183d3',NULL,'200','http://localhost:20458','c71229342816282d3f1d5612','ee472463f4dd9d3abcc5940703b76e4685472032d63e9913720da0178746e382','122b0172f6b63be0b6aade0a5247a58f86481c6d0c69c016cefc55d2f84a457b',22);
INSERT INTO "audit" VALUES(23,1.79822000296497344976e+09,'approval','claimed','req-1a2ae43b693a9a9116973cdd7c2','pr-e715d52f2263389b4824fd02','acme','http://localhost:20458',NULL,'Sla4-9dsmP_OMHHqSVCXr1OtN8YeCni0uw_OZFm-VI8','KLPkBE4Tf6pi0X2wvCGn164d17-bdvh3RsgMGwC-Oao','purchase',NULL,'high_impact','1','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','ap-c5abe8488222d015340183d3',NULL,'200',NULL,NULL,NULL,'81803453d973d6dde432cec55a01303595e9c40ac3fa73abfe3f97668e1b07eb',23);
INSERT INTO "audit" VALUES(24,1.79822000303982543947e+09,'approval','executed','req-1a2ae43b6dce9bf5fbe3feae80e','pr-e715d52f2263389b4824fd02','acme','http://localhost:20458',NULL,'Sla4-9dsmP_OMHHqSVCXr1OtN8YeCni0uw_OZFm-VI8',NULL,'purchase',NULL,'high_impact','1','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','ap-c5abe8488222d015340183d3',NULL,'200',NULL,NULL,NULL,'1652484eb7255997bc6898c6da259aa9380a2e185d5471971f692d622109fc80',24);
INSERT INTO "audit" VALUES(25,1.79822000306796050072e+09,'token','issued','req-1a2ae43b6f71b03c634708b09b1',NULL,'acme','restock-agent',NULL,'WL8A10BlWIQO5U7bMOBUsDjUT8zLR3LpLwYCdONOEt8','jfbcpd81xf2DemDGw1E0Bn24bbmbsKnwfRJaSK0D63g',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'200','http://localhost:20458','9955dea29e836c6fea528188','fe3b4800b69fdcd20d4ee439716c64747ea7480ef43a76c309641ab98c10d7e2','66835769aa23e50bb1d2065c6663e7450d2654b8d9642e45e489657ab2bb9b78',25);
INSERT INTO "audit" VALUES(26,1.79822000310241293902e+09,'approval','pending','req-1a2ae43b719d5411c97eb266d57','pr-e6a1d95ec49d85fc216e791f','acme','restock-agent',NULL,'Qe2oBB8anUuL_bq81vgW4Qm8yuAgvI2eGA3UCtC0Hr8',NULL,'purchase',NULL,'high_impact','1','sha256:f22b23554e1d319dd68bfb30bf63c5d6ad08b9282e184502f426095ed229863c','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','ap-d27b68a713ee8fd720b7c75b',NULL,'200',NULL,NULL,NULL,'91c37296eb08973b39f03f3e045bd5b7b21179fc69af5dea6455a515198d3ea7',26);
INSERT INTO "audit" VALUES(27,1.79822000313275098806e+09,'session','started','req-1a2ae43b734827fb62f59604283',NULL,NULL,NULL,'person-1bcc985e23a5734edf48c5a0',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'303','pwd','9a3c5c19d169880cc57b3356','54228d4f1a8fd5fac32fa202db9729cda6b58327a5759a8d59c1ac99285bd5fe','a4da3aa45addb462eb3dea12efa4db7809c50ffd6f964b1cd87264a0c4797b4e',27);
INSERT INTO "audit" VALUES(28,1.79822000316977167132e+09,'vote','deny','req-1a2ae43b76070bc2158f1ae9758','pr-e6a1d95ec49d85fc216e791f','acme',NULL,'person-1bcc985e23a5734edf48c5a0',NULL,NULL,'purchase',NULL,'high_impact','1','sha256:f22b23554e1d319dd68bfb30bf63c5d6ad08b9282e184502f426095ed229863c','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','ap-d27b68a713ee8fd720b7c75b',NULL,'303','role=purchasing method=session','d9bc1682135f61e10ccfde71','4759b504edb4f1235de41a93023666a6c5ecbfa9f140e89c07e33a23dea11e74','680f752d2fe4705597c729b506ef5658d0036b88949fc69cdc7e23db56532918',28);
INSERT INTO "audit" VALUES(29,1.79822000316977167132e+09,'approval','denied','req-1a2ae43b76070bc2158f1ae9758','pr-e6a1d95ec49d85fc216e791f','acme',NULL,'person-1bcc985e23a5734edf48c5a0',NULL,NULL,'purchase',NULL,'high_impact','1','sha256:f22b23554e1d319dd68bfb30bf63c5d6ad08b9282e184502f426095ed229863c','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','ap-d27b68a713ee8fd720b7c75b',NULL,'303',NULL,NULL,NULL,'a3de5fec1a5b5ab96c1e9419cba1cb151073220c39cf3091e5e799052a5e49e6',29);
INSERT INTO "audit" VALUES(30,1.79822000319570899015e+09,'token','issued','req-1a2ae43b77a9bea49d5cc1a4b25',NULL,'acme','restock-agent',NULL,'WL8A10BlWIQO5U7bMOBUsDjUT8zLR3LpLwYCdONOEt8','LEryf9R-ycZDKJwgJKiKxf8kdFwl0y1XmV9K1WA9qCk',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'200','http://localhost:20458','ed95ac5adcd34fc1fbdee64a','fb0bb84f7f95fe17572ce5e7e5227c4e07d1fc6dfa2de55db51ab87818178ccb','a9dce136b134b67084cf280cd6ba5f3d17f11c73414f6f2159db62b398f49df8',30);
INSERT INTO "audit" VALUES(31,1.79822000322454237939e+09,'approval','pending','req-1a2ae43b7932fc0ab5b29921d2f','pr-5cd44079e262150b2feae290','acme','restock-agent',NULL,'Qe2oBB8anUuL_bq81vgW4Qm8yuAgvI2eGA3UCtC0Hr8',NULL,'purchase',NULL,'high_impact','1','sha256:014e546953564bb03c8c00b7069c20bd9ef78858ab13d0a65a1365d2f00de52d','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','ap-902e3e84b07fa10e6941c733',NULL,'200',NULL,NULL,NULL,'2fa1f3119bd6e5909a343fe5614019343ccdfcfc5d4fe12d5b063959373565b2',31);
CREATE TABLE audit_checkpoints (
	position BIGINT NOT NULL, 
	signed VARCHAR NOT NULL, 
	PRIMARY KEY (position)
);
INSERT INTO "audit_checkpoints" VALUES(31,'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLWNoZWNrcG9pbnQrand0Iiwia2lkIjoiMUVPaDRwN0t5a0ZOZlBSajJ5Rk9pZy05M0ZlYjB1a0NNZEJyRGFyelJMdyJ9.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDg2IiwiaWF0IjoxNzk4MjIwMDAzLCJwb3NpdGlvbiI6MzEsImhhc2giOiIyZmExZjMxMTliZDZlNTkwOWEzNDNmZTU2MTQwMTkzNDNjY2RmY2ZjNWQ0ZmUxMmQ1YjA2Mzk1OTM3MzU2NWIyIiwicHJldmlvdXMiOiIwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwIn0.7ox7FrQtEdm9dt7nHl3m4F_rChJdSHXKti7xQlTFoDziFRYp_WoWXVamA6hDCFVtfuNKmWVDLToUoPUvdJ3TfA');
CREATE TABLE counters (
	"key" VARCHAR NOT NULL, 
	hits INTEGER NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE denial_runs (
	client_id VARCHAR NOT NULL, 
	audience VARCHAR NOT NULL, 
	denials INTEGER NOT NULL, 
	paused_until BIGINT NOT NULL, 
	PRIMARY KEY (client_id, audience)
);
INSERT INTO "denial_runs" VALUES('restock-agent','',1,0);
CREATE TABLE disabled_clients (
	client_id VARCHAR NOT NULL, 
	PRIMARY KEY (client_id)
);
CREATE TABLE erased_identities (
	identity_key VARCHAR NOT NULL, 
	PRIMARY KEY (identity_key)
);
CREATE TABLE identities (
	issuer VARCHAR NOT NULL, 
	subject VARCHAR NOT NULL, 
	person_id VARCHAR NOT NULL, 
	PRIMARY KEY (issuer, subject), 
	FOREIGN KEY(person_id) REFERENCES people (id)
);
CREATE TABLE invitations (
	secret_hash VARCHAR NOT NULL, 
	person_id VARCHAR NOT NULL, 
	vouched_by VARCHAR, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (secret_hash), 
	FOREIGN KEY(person_id) REFERENCES people (id), 
	FOREIGN KEY(vouched_by) REFERENCES passkeys (id)
);
CREATE TABLE outbox (
	id VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	payload JSON NOT NULL, 
	attempts INTEGER NOT NULL, 
	due_at DOUBLE, 
	last_error VARCHAR, 
	forget_at DOUBLE, 
	PRIMARY KEY (id)
);
CREATE TABLE passkeys (
	id VARCHAR NOT NULL, 
	person_id VARCHAR NOT NULL, 
	public_key VARCHAR NOT NULL, 
	sign_count BIGINT NOT NULL, 
	name VARCHAR NOT NULL, 
	created_at BIGINT NOT NULL, 
	used_at BIGINT, 
	removed_at BIGINT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(person_id) REFERENCES people (id)
);
INSERT INTO "passkeys" VALUES('ozmbMXStPd7iv6JPJIJbtg','person-1a86d6be4f8d415cf9129cac','pQECAyYgASFYIDQGovTy23L70z71AfK2ijyBcEmd7CufmCcleyrrXWRdIlggwL_YuvTAobdCqtmnD_SHSX_nwmcOjEV0Nr1UObwvrvg',2,'',1798220002,1798220002,NULL);
CREATE TABLE people (
	id VARCHAR NOT NULL, 
	tenant VARCHAR NOT NULL, 
	username VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	email VARCHAR, 
	provider_email VARCHAR, 
	named_by VARCHAR, 
	password_hash VARCHAR, 
	disabled BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (username)
);
INSERT INTO "people" VALUES('person-1a86d6be4f8d415cf9129cac','acme','ana','Ana Torres','ana@acme.example',NULL,NULL,NULL,0);
INSERT INTO "people" VALUES('person-1bcc985e23a5734edf48c5a0','acme','bruno','Bruno Díaz','bruno@acme.example',NULL,NULL,NULL,0);
INSERT INTO "people" VALUES('person-ea1506493c9afe259fb190c2','acme','carla','Carla Ruiz','carla@acme.example',NULL,NULL,NULL,0);
INSERT INTO "people" VALUES('person-45c8f0a5b0d932448d7308b0','globex','gil','Gil Navarro','gil@globex.example',NULL,NULL,NULL,0);
INSERT INTO "people" VALUES('person-b8f47dcbe3fc4a32faabc428','acme','diego','Diego Salas','diego@acme.example',NULL,NULL,NULL,0);
INSERT INTO "people" VALUES('person-519f4cccc1f23954f115746d','acme','elena','Elena Mora','elena@acme.example',NULL,NULL,NULL,0);
CREATE TABLE replays (
	"key" VARCHAR NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE reports (
	resource VARCHAR NOT NULL, 
	fingerprint VARCHAR NOT NULL, 
	state VARCHAR NOT NULL, 
	signed VARCHAR NOT NULL, 
	received_at DOUBLE NOT NULL, 
	PRIMARY KEY (resource, fingerprint, state)
);
INSERT INTO "reports" VALUES('http://localhost:20458','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','executed','eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJlcG9ydCtqd3QiLCJraWQiOiJTbGE0LTlkc21QX09NSEhxU1ZDWHIxT3ROOFllQ25pMHV3X09aRm0tVkk4In0.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwMywiZmluZ2VycHJpbnQiOiJzaGEyNTY6ODU5NjhlOTIyOThmZTk3NDY1Y2NhOTE2NjQwOTI3M2UzNmE1YWFhMGQ5Y2RiNDViYjFlOWYyZjQ4Y2JkNjA0YyIsInN0YXRlIjoiZXhlY3V0ZWQiLCJleGVjdXRpb25faWQiOiJleC1lMjIyNWMyNjNlZDdkOWVjNTIwM2Y5MjkifQ.YgiJPwy4q8szhUVK4rzhz90Rz7337GgMK9dbw8F2ASuv-S9gALHy0sG1-pFFA72Bfx43gVD0LNbUGrteB52Gdg',1.79822000303982543947e+09);
CREATE TABLE requests (
	id_hash VARCHAR NOT NULL, 
	approval_id VARCHAR NOT NULL, 
	client_id VARCHAR NOT NULL, 
	named_person_id VARCHAR, 
	scope VARCHAR NOT NULL, 
	pinned_key VARCHAR, 
	ping VARCHAR, 
	expires_at BIGINT NOT NULL, 
	next_poll_at DOUBLE NOT NULL, 
	redeemed BOOLEAN NOT NULL, 
	forget_at BIGINT NOT NULL, 
	PRIMARY KEY (id_hash), 
	FOREIGN KEY(approval_id) REFERENCES approvals (id), 
	FOREIGN KEY(named_person_id) REFERENCES people (id)
);
INSERT INTO "requests" VALUES('4893da0c6bf6a648824ee9232df2b0bc72c9ba0086d7efb0e3d43499df266ecb','ap-c5abe8488222d015340183d3','restock-agent',NULL,'openid',NULL,NULL,1798223602,0.0,1,1798911202);
INSERT INTO "requests" VALUES('e49d592f55e9eb6f00466b9b1b23153ab636aaa12a29c6e0333304d3341342a1','ap-d27b68a713ee8fd720b7c75b','restock-agent',NULL,'openid',NULL,NULL,1798223603,0.0,0,1798911203);
INSERT INTO "requests" VALUES('64f957f39d00d34d061d042732d99ccd092802b9807ea9d055fb647ab8f32d6d','ap-902e3e84b07fa10e6941c733','restock-agent',NULL,'openid',NULL,NULL,1798223603,0.0,0,1798911203);
CREATE TABLE revisions (
	fingerprint VARCHAR NOT NULL, 
	document VARCHAR NOT NULL, 
	signed VARCHAR, 
	heading JSON NOT NULL, 
	erased BOOLEAN NOT NULL, 
	PRIMARY KEY (fingerprint)
);
INSERT INTO "revisions" VALUES('sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','{"executor":"restock-agent","expires_at":"2026-12-26T17:33:22Z","format":1,"identifier":"pr-e715d52f2263389b4824fd02","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"312.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":1,"sku":"EMP-5521","total":{"amount":"260.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"260.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"52.00","currency":"MXN"}},"title":"Buy 1 × Shipping box from Empaques del Norte","type":"purchase"}','eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwMiwiZXhwIjoxNzk4MzA2NDAyLCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItZTcxNWQ1MmYyMjYzMzg5YjQ4MjRmZDAyIiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjIyWiIsInRpdGxlIjoiQnV5IDEgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjMxMi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjoxLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6IjI2MC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiI1Mi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJub3RlIjpudWxsfX0.eAqCoYGaaj0T2yUzV-7FsN1nGsnunXvWdtfI20S5XNX573uKo3gtX6aYiqyxkXP41oCANEK80_dFkumHhRd0Iw','{"title": "Buy 1 \u00d7 Shipping box from Empaques del Norte", "summary": {"supplier": "prov-0193", "total": {"amount": "312.00", "currency": "MXN"}}}',0);
INSERT INTO "revisions" VALUES('sha256:f22b23554e1d319dd68bfb30bf63c5d6ad08b9282e184502f426095ed229863c','{"executor":"restock-agent","expires_at":"2026-12-26T17:33:23Z","format":1,"identifier":"pr-e6a1d95ec49d85fc216e791f","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"624.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":2,"sku":"EMP-5521","total":{"amount":"520.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"520.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"104.00","currency":"MXN"}},"title":"Buy 2 × Shipping box from Empaques del Norte","type":"purchase"}','eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwMywiZXhwIjoxNzk4MzA2NDAzLCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItZTZhMWQ5NWVjNDlkODVmYzIxNmU3OTFmIiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjIzWiIsInRpdGxlIjoiQnV5IDIgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjYyNC4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjoyLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6IjUyMC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiNTIwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiIxMDQuMDAiLCJjdXJyZW5jeSI6Ik1YTiJ9fSwibm90ZSI6bnVsbH19.QM9cS6LFlgmVoD7WzaPK2V0Lu8axg4yp5yaKR4RQWX7tR7PfdzTrJob5JwkMcoyTsvuptlppL8oL9wE549I8Pw','{"title": "Buy 2 \u00d7 Shipping box from Empaques del Norte", "summary": {"supplier": "prov-0193", "total": {"amount": "624.00", "currency": "MXN"}}}',0);
INSERT INTO "revisions" VALUES('sha256:014e546953564bb03c8c00b7069c20bd9ef78858ab13d0a65a1365d2f00de52d','{"executor":"restock-agent","expires_at":"2026-12-26T17:33:23Z","format":1,"identifier":"pr-5cd44079e262150b2feae290","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"936.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":3,"sku":"EMP-5521","total":{"amount":"780.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"780.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"156.00","currency":"MXN"}},"title":"Buy 3 × Shipping box from Empaques del Norte","type":"purchase"}','eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwMywiZXhwIjoxNzk4MzA2NDAzLCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItNWNkNDQwNzllMjYyMTUwYjJmZWFlMjkwIiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjIzWiIsInRpdGxlIjoiQnV5IDMgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjkzNi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjozLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6Ijc4MC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiNzgwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiIxNTYuMDAiLCJjdXJyZW5jeSI6Ik1YTiJ9fSwibm90ZSI6bnVsbH19.ooB9flrijm6pCOI8h25F6eezqcyGZpfLyb9j4uURW_R2jRl4iAzcsGQmnkvq46M33g66CuM0Yll-1cScseiyGw','{"title": "Buy 3 \u00d7 Shipping box from Empaques del Norte", "summary": {"supplier": "prov-0193", "total": {"amount": "936.00", "currency": "MXN"}}}',0);
CREATE TABLE revoked_tokens (
	id VARCHAR NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE roles (
	person_id VARCHAR NOT NULL, 
	role VARCHAR NOT NULL, 
	granted_by VARCHAR NOT NULL, 
	granted_at BIGINT NOT NULL, 
	PRIMARY KEY (person_id, role, granted_by), 
	FOREIGN KEY(person_id) REFERENCES people (id)
);
INSERT INTO "roles" VALUES('person-1a86d6be4f8d415cf9129cac','purchasing','operator',1798220002);
INSERT INTO "roles" VALUES('person-1bcc985e23a5734edf48c5a0','purchasing','operator',1798220002);
INSERT INTO "roles" VALUES('person-45c8f0a5b0d932448d7308b0','purchasing','operator',1798220002);
CREATE TABLE server_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT server_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "server_version" VALUES('1');
CREATE TABLE sessions (
	id VARCHAR NOT NULL, 
	secret_hash VARCHAR NOT NULL, 
	person_id VARCHAR NOT NULL, 
	amr VARCHAR NOT NULL, 
	passkey_id VARCHAR, 
	provider VARCHAR, 
	reauth_for VARCHAR, 
	device VARCHAR NOT NULL, 
	signed_in_at BIGINT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(passkey_id) REFERENCES passkeys (id), 
	FOREIGN KEY(person_id) REFERENCES people (id), 
	UNIQUE (secret_hash)
);
CREATE TABLE votes (
	approval_id VARCHAR NOT NULL, 
	person_id VARCHAR NOT NULL, 
	decision VARCHAR NOT NULL, 
	role VARCHAR, 
	method VARCHAR NOT NULL, 
	policy_version VARCHAR NOT NULL, 
	fingerprint VARCHAR NOT NULL, 
	amr VARCHAR NOT NULL, 
	authenticated_at BIGINT NOT NULL, 
	passkey_id VARCHAR, 
	evidence JSON, 
	cast_at DOUBLE NOT NULL, 
	PRIMARY KEY (approval_id, person_id, decision), 
	FOREIGN KEY(approval_id) REFERENCES approvals (id), 
	FOREIGN KEY(passkey_id) REFERENCES passkeys (id), 
	FOREIGN KEY(person_id) REFERENCES people (id)
);
INSERT INTO "votes" VALUES('ap-c5abe8488222d015340183d3','person-1a86d6be4f8d415cf9129cac','approve','purchasing','passkey','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','pop',1798220002,'ozmbMXStPd7iv6JPJIJbtg','{"statement": {"type": "sayso-vote", "approval_id": "ap-c5abe8488222d015340183d3", "fingerprint": "sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c", "decision": "approve", "issuer": "http://localhost:20486", "nonce": "1798220602.jLvxMTPZywJiPS4-cwyn9Q.8GX1CpPjNIS4gkvr2__6UdrduHFR1Gb2C3vmiYYgMUk", "expires_at": 1798220602}, "public_key": "pQECAyYgASFYIDQGovTy23L70z71AfK2ijyBcEmd7CufmCcleyrrXWRdIlggwL_YuvTAobdCqtmnD_SHSX_nwmcOjEV0Nr1UObwvrvg", "clientDataJSON": "eyJ0eXBlIjogIndlYmF1dGhuLmdldCIsICJjaGFsbGVuZ2UiOiAidFZhNUFoNGlfRnY2TzNpVGhhVGl6TjEyVWNSMmZ5dnpYbG5TcVExUGxIZyIsICJvcmlnaW4iOiAiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiJ9", "authenticatorData": "SZYN5YgOjGh0NBcPZHZgW4_krrmihjLHmVzzuoMdl2MFAAAAAg", "signature": "MEYCIQDKsjmiZ1KSN8o8Sp-hef0_enPjaT_L5SCxRRWRZjMW3AIhAKDGSJBMzAkudlCBFTl9FwCUfAtFHLCrpFrBCj8ugKcx"}',1.7982200027182784081e+09);
INSERT INTO "votes" VALUES('ap-d27b68a713ee8fd720b7c75b','person-1bcc985e23a5734edf48c5a0','deny','purchasing','session','sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4','sha256:f22b23554e1d319dd68bfb30bf63c5d6ad08b9282e184502f426095ed229863c','pwd',1798220003,NULL,NULL,1.79822000316977167132e+09);
CREATE INDEX ix_replays_expires_at ON replays (expires_at);
CREATE INDEX ix_counters_expires_at ON counters (expires_at);
CREATE INDEX ix_audit_request_id ON audit (request_id);
CREATE INDEX ix_audit_object_id ON audit (object_id);
CREATE UNIQUE INDEX ix_audit_position ON audit (position);
CREATE INDEX ix_outbox_due_at ON outbox (due_at);
CREATE INDEX ix_people_email ON people (email);
CREATE INDEX ix_revoked_tokens_expires_at ON revoked_tokens (expires_at);
CREATE INDEX approvals_by_deadline ON approvals (state, deadline);
CREATE INDEX approvals_by_proposal ON approvals (resource, identifier);
CREATE INDEX approvals_for_history ON approvals (tenant, audience, created_at, id);
CREATE INDEX approvals_for_inbox ON approvals (tenant, audience, state, created_at, id);
CREATE INDEX ix_approvals_changed_at ON approvals (changed_at);
CREATE INDEX ix_approvals_fingerprint ON approvals (fingerprint);
CREATE UNIQUE INDEX one_approval_per_fingerprint ON approvals (fingerprint) WHERE state <> 'expired';
CREATE INDEX ix_identities_person_id ON identities (person_id);
CREATE INDEX ix_passkeys_person_id ON passkeys (person_id);
CREATE INDEX ix_roles_role ON roles (role);
CREATE INDEX ix_invitations_expires_at ON invitations (expires_at);
CREATE INDEX ix_invitations_person_id ON invitations (person_id);
CREATE INDEX ix_requests_approval_id ON requests (approval_id);
CREATE INDEX ix_requests_forget_at ON requests (forget_at);
CREATE INDEX ix_sessions_expires_at ON sessions (expires_at);
CREATE INDEX ix_sessions_person_id ON sessions (person_id);
COMMIT;
