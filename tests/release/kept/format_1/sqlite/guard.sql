BEGIN TRANSACTION;
CREATE TABLE sayso_audit (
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
INSERT INTO "sayso_audit" VALUES(1,1.79822000263206171989e+09,'proposal','proposed','req-1a2ae43b5353fc123f16aaa272c','pr-e715d52f2263389b4824fd02','acme','restock-agent',NULL,'WL8A10BlWIQO5U7bMOBUsDjUT8zLR3LpLwYCdONOEt8','C-Moy4j3bl__Bs7v8PN5r58pdD7QAfdirZoXUOsjEuU','purchase','1','high_impact','1','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91',NULL,NULL,'201','revision 1','7dc1038cbc3bde224de71920','6a7abdf29d2ce3a2a76023bd8eb46fb7aa3851ce7417bb5c0a7fbf72817773ae','a8353bbb15a6f44249e50a49bf6783fbc5785a827d51a358be4e19bedc91ed25',1);
INSERT INTO "sayso_audit" VALUES(2,1.79822000297249603266e+09,'execution','executing','req-1a2ae43b67fd624439b1b144cc5','pr-e715d52f2263389b4824fd02','acme','restock-agent',NULL,'WL8A10BlWIQO5U7bMOBUsDjUT8zLR3LpLwYCdONOEt8','KLPkBE4Tf6pi0X2wvCGn164d17-bdvh3RsgMGwC-Oao','purchase','1','high_impact','1','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91','ap-c5abe8488222d015340183d3','db70c816-20df-49a1-be0b-0279662c6b9c',NULL,'ex-e2225c263ed7d9ec5203f929','c92d90b68d93726a71ba5197','0c5c1f6cb4dca2bddcd3621a693aedf42b75ee7baa55f44fd8618c5a3e095ba6','007a3258695e0efa2cb54c7310498c86c71a5dc672b6d4bc056614b2e4d0b734',2);
INSERT INTO "sayso_audit" VALUES(3,1.79822000302347922325e+09,'execution','executed','req-1a2ae43b67fd624439b1b144cc5','pr-e715d52f2263389b4824fd02','acme','restock-agent',NULL,NULL,NULL,'purchase',NULL,'high_impact','1','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91','ap-c5abe8488222d015340183d3',NULL,'201','ex-e2225c263ed7d9ec5203f929','76e7ab1cfce05b23df47b562','29ab00e5779b8b965dea24ac5185bfe665f609318bd02909a76f5be7fc44f5f3','a7dc60c672951f162dae8cdc759b091a7fb15241924ddd5d87a1d9354809221a',3);
INSERT INTO "sayso_audit" VALUES(4,1.79822000308461308476e+09,'proposal','proposed','req-1a2ae43b7040dfcac5689aac652','pr-e6a1d95ec49d85fc216e791f','acme','restock-agent',NULL,'WL8A10BlWIQO5U7bMOBUsDjUT8zLR3LpLwYCdONOEt8','jfbcpd81xf2DemDGw1E0Bn24bbmbsKnwfRJaSK0D63g','purchase','1','high_impact','1','sha256:f22b23554e1d319dd68bfb30bf63c5d6ad08b9282e184502f426095ed229863c','sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91',NULL,NULL,'201','revision 1','e85851323eebf164703dfbf2','a350f4c98c50e70a0bc971cfaf13dd12da7ed80f16d79ab1fcc0f7cbc9eede10','80909ad7c0809dca74405ed690535c6f79ac6c1427b2998f97cc8f8c685e518b',4);
INSERT INTO "sayso_audit" VALUES(5,1.79822000320527720452e+09,'proposal','proposed','req-1a2ae43b77fbc8354696dbc4420','pr-5cd44079e262150b2feae290','acme','restock-agent',NULL,'WL8A10BlWIQO5U7bMOBUsDjUT8zLR3LpLwYCdONOEt8','LEryf9R-ycZDKJwgJKiKxf8kdFwl0y1XmV9K1WA9qCk','purchase','1','high_impact','1','sha256:014e546953564bb03c8c00b7069c20bd9ef78858ab13d0a65a1365d2f00de52d','sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91',NULL,NULL,'201','revision 1','ef4d756c71d219bb1f74ede0','03d5dae3e61109780d1b8dd56a338b86f15c49332b59aca64b5e2333e7ddf762','d437baffd8beeba69a5c8bbc4b522cf9661132b82ca2ef05f69e3464b8249329',5);
CREATE TABLE sayso_audit_checkpoints (
	position BIGINT NOT NULL, 
	signed VARCHAR NOT NULL, 
	PRIMARY KEY (position)
);
INSERT INTO "sayso_audit_checkpoints" VALUES(5,'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLWNoZWNrcG9pbnQrand0Iiwia2lkIjoiU2xhNC05ZHNtUF9PTUhIcVNWQ1hyMU90TjhZZUNuaTB1d19PWkZtLVZJOCJ9.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiaWF0IjoxNzk4MjIwMDAzLCJwb3NpdGlvbiI6NSwiaGFzaCI6ImQ0MzdiYWZmZDhiZWViYTY5YTVjOGJiYzRiNTIyY2Y5NjYxMTMyYjgyY2EyZWYwNWY2OWUzNDY0YjgyNDkzMjkiLCJwcmV2aW91cyI6IjAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAifQ.9l56_OiM1riqrJSbM70EwxSQGxDERyW1eR2jCSjPV8GiS0-BM8q-ugPDPGEXJRcwot918TR8VZkpC-auTIIBEQ');
CREATE TABLE sayso_counters (
	"key" VARCHAR NOT NULL, 
	hits INTEGER NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE sayso_executions (
	id VARCHAR NOT NULL, 
	proposal_id VARCHAR NOT NULL, 
	approval_id VARCHAR NOT NULL, 
	key_hash VARCHAR NOT NULL, 
	request_hash VARCHAR NOT NULL, 
	status VARCHAR NOT NULL, 
	result JSON, 
	started_at DOUBLE NOT NULL, 
	reverses VARCHAR, 
	was_applied BOOLEAN NOT NULL, 
	referral VARCHAR, 
	PRIMARY KEY (id), 
	FOREIGN KEY(proposal_id) REFERENCES sayso_proposals (id), 
	UNIQUE (approval_id), 
	UNIQUE (key_hash), 
	UNIQUE (proposal_id)
);
INSERT INTO "sayso_executions" VALUES('ex-e2225c263ed7d9ec5203f929','pr-e715d52f2263389b4824fd02','ap-c5abe8488222d015340183d3','f53bd3ffb67d8cd6b3442a7f24caf81fbfed9afdb8f8d76bc4709e2e937c97f7','c99250aefdcbcfdbe8ce30872c8ca30c41cb0e70096beb3fab6b0bb2e6b5973e','executed','{"order": "ex-e2225c263ed7d9ec5203f929", "supplier_order": "SO-00001"}',1.79822000297249603266e+09,NULL,1,NULL);
CREATE TABLE sayso_outbox (
	id VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	payload JSON NOT NULL, 
	attempts INTEGER NOT NULL, 
	due_at DOUBLE, 
	last_error VARCHAR, 
	forget_at DOUBLE, 
	PRIMARY KEY (id)
);
CREATE TABLE sayso_proposals (
	id VARCHAR NOT NULL, 
	action VARCHAR NOT NULL, 
	tenant VARCHAR NOT NULL, 
	client_id VARCHAR NOT NULL, 
	executor VARCHAR NOT NULL, 
	person VARCHAR, 
	revision INTEGER NOT NULL, 
	status VARCHAR NOT NULL, 
	comment VARCHAR, 
	arguments VARCHAR NOT NULL, 
	key_hash VARCHAR, 
	request_hash VARCHAR NOT NULL, 
	wish_hash VARCHAR NOT NULL, 
	created_at DOUBLE NOT NULL, 
	changed_at DOUBLE NOT NULL, 
	check_at DOUBLE, 
	PRIMARY KEY (id), 
	UNIQUE (key_hash)
);
INSERT INTO "sayso_proposals" VALUES('pr-e715d52f2263389b4824fd02','purchase','acme','restock-agent','restock-agent',NULL,1,'executed',NULL,'{"supplier": "prov-0193", "lines": [{"sku": "EMP-5521", "quantity": 1}], "currency": "MXN"}',NULL,'ff3a4f4766563f9674c20714744a787a995447adc523fb487bd69dd17714e466','41454fe52b220253e7b80e4a752f5f4279cd6965000f10b64c16c3523ee4447e',1.79822000263206171989e+09,1.79822000302347922325e+09,NULL);
INSERT INTO "sayso_proposals" VALUES('pr-e6a1d95ec49d85fc216e791f','purchase','acme','restock-agent','restock-agent',NULL,1,'pending_approval',NULL,'{"supplier": "prov-0193", "lines": [{"sku": "EMP-5521", "quantity": 2}], "currency": "MXN"}',NULL,'45643555a8f272b4fbbec69a4da08e2d6c93f06bf2e42451b737b8bba67c7b2f','812246b9f470156e0c18e33178e5fd53d1535683a6face045eaaa40d57329376',1.79822000308461308476e+09,1.79822000308461308476e+09,1.79822000808461308482e+09);
INSERT INTO "sayso_proposals" VALUES('pr-5cd44079e262150b2feae290','purchase','acme','restock-agent','restock-agent',NULL,1,'pending_approval',NULL,'{"supplier": "prov-0193", "lines": [{"sku": "EMP-5521", "quantity": 3}], "currency": "MXN"}',NULL,'4989b2076fe12433685393f769f3e4a962f14e28a19105bbbc1ab655d248c5fe','267f2d0abdb24fbdb94f3414500aa125f8f5051db69886434ee77ea938ca5a35',1.79822000320527720452e+09,1.79822000320527720452e+09,1.79822000820527720449e+09);
CREATE TABLE sayso_replays (
	"key" VARCHAR NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE sayso_reservations (
	proposal_id VARCHAR NOT NULL, 
	bucket VARCHAR NOT NULL, 
	amount VARCHAR NOT NULL, 
	dated BIGINT NOT NULL, 
	PRIMARY KEY (proposal_id, bucket), 
	FOREIGN KEY(proposal_id) REFERENCES sayso_proposals (id)
);
INSERT INTO "sayso_reservations" VALUES('pr-e715d52f2263389b4824fd02','eb3be4f8c3891757246105bf025e8875178c7de7c23c7039675f77c87e713e4f','312.00',1798220002);
INSERT INTO "sayso_reservations" VALUES('pr-e6a1d95ec49d85fc216e791f','eb3be4f8c3891757246105bf025e8875178c7de7c23c7039675f77c87e713e4f','624.00',1798306403);
INSERT INTO "sayso_reservations" VALUES('pr-5cd44079e262150b2feae290','eb3be4f8c3891757246105bf025e8875178c7de7c23c7039675f77c87e713e4f','936.00',1798306403);
CREATE TABLE sayso_revisions (
	proposal_id VARCHAR NOT NULL, 
	revision INTEGER NOT NULL, 
	document VARCHAR NOT NULL, 
	fingerprint VARCHAR NOT NULL, 
	signed VARCHAR NOT NULL, 
	idempotency_key VARCHAR NOT NULL, 
	PRIMARY KEY (proposal_id, revision), 
	FOREIGN KEY(proposal_id) REFERENCES sayso_proposals (id)
);
INSERT INTO "sayso_revisions" VALUES('pr-e715d52f2263389b4824fd02',1,'{"executor":"restock-agent","expires_at":"2026-12-26T17:33:22Z","format":1,"identifier":"pr-e715d52f2263389b4824fd02","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"312.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":1,"sku":"EMP-5521","total":{"amount":"260.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"260.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"52.00","currency":"MXN"}},"title":"Buy 1 × Shipping box from Empaques del Norte","type":"purchase"}','sha256:85968e92298fe97465cca9166409273e36a5aaa0d9cdb45bb1e9f2f48cbd604c','eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwMiwiZXhwIjoxNzk4MzA2NDAyLCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItZTcxNWQ1MmYyMjYzMzg5YjQ4MjRmZDAyIiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjIyWiIsInRpdGxlIjoiQnV5IDEgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjMxMi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjoxLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6IjI2MC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiI1Mi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJub3RlIjpudWxsfX0.eAqCoYGaaj0T2yUzV-7FsN1nGsnunXvWdtfI20S5XNX573uKo3gtX6aYiqyxkXP41oCANEK80_dFkumHhRd0Iw','db70c816-20df-49a1-be0b-0279662c6b9c');
INSERT INTO "sayso_revisions" VALUES('pr-e6a1d95ec49d85fc216e791f',1,'{"executor":"restock-agent","expires_at":"2026-12-26T17:33:23Z","format":1,"identifier":"pr-e6a1d95ec49d85fc216e791f","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"624.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":2,"sku":"EMP-5521","total":{"amount":"520.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"520.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"104.00","currency":"MXN"}},"title":"Buy 2 × Shipping box from Empaques del Norte","type":"purchase"}','sha256:f22b23554e1d319dd68bfb30bf63c5d6ad08b9282e184502f426095ed229863c','eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwMywiZXhwIjoxNzk4MzA2NDAzLCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItZTZhMWQ5NWVjNDlkODVmYzIxNmU3OTFmIiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjIzWiIsInRpdGxlIjoiQnV5IDIgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjYyNC4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjoyLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6IjUyMC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiNTIwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiIxMDQuMDAiLCJjdXJyZW5jeSI6Ik1YTiJ9fSwibm90ZSI6bnVsbH19.QM9cS6LFlgmVoD7WzaPK2V0Lu8axg4yp5yaKR4RQWX7tR7PfdzTrJob5JwkMcoyTsvuptlppL8oL9wE549I8Pw','0810ff14-4ae8-4d69-beb9-1512e6446087');
INSERT INTO "sayso_revisions" VALUES('pr-5cd44079e262150b2feae290',1,'{"executor":"restock-agent","expires_at":"2026-12-26T17:33:23Z","format":1,"identifier":"pr-5cd44079e262150b2feae290","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"936.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":3,"sku":"EMP-5521","total":{"amount":"780.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"780.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"156.00","currency":"MXN"}},"title":"Buy 3 × Shipping box from Empaques del Norte","type":"purchase"}','sha256:014e546953564bb03c8c00b7069c20bd9ef78858ab13d0a65a1365d2f00de52d','eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwMywiZXhwIjoxNzk4MzA2NDAzLCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItNWNkNDQwNzllMjYyMTUwYjJmZWFlMjkwIiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjIzWiIsInRpdGxlIjoiQnV5IDMgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjkzNi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjozLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6Ijc4MC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiNzgwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiIxNTYuMDAiLCJjdXJyZW5jeSI6Ik1YTiJ9fSwibm90ZSI6bnVsbH19.ooB9flrijm6pCOI8h25F6eezqcyGZpfLyb9j4uURW_R2jRl4iAzcsGQmnkvq46M33g66CuM0Yll-1cScseiyGw','faa8eecd-bea9-4961-b199-42a4c0261faf');
CREATE TABLE sayso_tool_results (
	key_hash VARCHAR NOT NULL, 
	request_hash VARCHAR NOT NULL, 
	result VARCHAR NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (key_hash)
);
CREATE TABLE sayso_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT sayso_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "sayso_version" VALUES('1');
CREATE INDEX ix_sayso_replays_expires_at ON sayso_replays (expires_at);
CREATE INDEX ix_sayso_counters_expires_at ON sayso_counters (expires_at);
CREATE UNIQUE INDEX ix_sayso_audit_position ON sayso_audit (position);
CREATE INDEX ix_sayso_audit_object_id ON sayso_audit (object_id);
CREATE INDEX ix_sayso_audit_request_id ON sayso_audit (request_id);
CREATE INDEX ix_sayso_outbox_due_at ON sayso_outbox (due_at);
CREATE INDEX ix_sayso_proposals_check_at ON sayso_proposals (check_at);
CREATE INDEX ix_sayso_proposals_wish_hash ON sayso_proposals (wish_hash);
CREATE INDEX sayso_proposals_by_executor ON sayso_proposals (executor, status);
CREATE INDEX ix_sayso_tool_results_expires_at ON sayso_tool_results (expires_at);
CREATE INDEX ix_sayso_executions_status ON sayso_executions (status);
CREATE UNIQUE INDEX sayso_executions_reverse_once ON sayso_executions (reverses) WHERE status != 'failed';
CREATE INDEX sayso_reservations_by_bucket ON sayso_reservations (bucket, dated);
COMMIT;
