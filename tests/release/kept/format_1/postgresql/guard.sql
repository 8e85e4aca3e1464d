CREATE TABLE sayso_audit (
    id bigint NOT NULL,
    at double precision NOT NULL,
    event character varying NOT NULL,
    outcome character varying NOT NULL,
    request_id character varying,
    object_id character varying,
    tenant character varying,
    client_id character varying,
    person_id character varying,
    credential character varying,
    token_id character varying,
    tool character varying,
    tool_version character varying,
    risk character varying,
    revision character varying,
    fingerprint character varying,
    policy_version character varying,
    approval_id character varying,
    idempotency_key character varying,
    response character varying,
    detail character varying,
    salt character varying,
    text_hash character varying,
    hash character varying,
    "position" bigint
);
CREATE TABLE sayso_audit_checkpoints (
    "position" bigint NOT NULL,
    signed character varying NOT NULL
);
CREATE SEQUENCE sayso_audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE sayso_audit_id_seq OWNED BY sayso_audit.id;
CREATE TABLE sayso_counters (
    key character varying NOT NULL,
    hits integer NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE sayso_executions (
    id character varying NOT NULL,
    proposal_id character varying NOT NULL,
    approval_id character varying NOT NULL,
    key_hash character varying NOT NULL,
    request_hash character varying NOT NULL,
    status character varying NOT NULL,
    result json,
    started_at double precision NOT NULL,
    reverses character varying,
    was_applied boolean NOT NULL,
    referral character varying
);
CREATE TABLE sayso_outbox (
    id character varying NOT NULL,
    kind character varying NOT NULL,
    payload json NOT NULL,
    attempts integer NOT NULL,
    due_at double precision,
    last_error character varying,
    forget_at double precision
);
CREATE TABLE sayso_proposals (
    id character varying NOT NULL,
    action character varying NOT NULL,
    tenant character varying NOT NULL,
    client_id character varying NOT NULL,
    executor character varying NOT NULL,
    person character varying,
    revision integer NOT NULL,
    status character varying NOT NULL,
    comment character varying,
    arguments character varying NOT NULL,
    key_hash character varying,
    request_hash character varying NOT NULL,
    wish_hash character varying NOT NULL,
    created_at double precision NOT NULL,
    changed_at double precision NOT NULL,
    check_at double precision
);
CREATE TABLE sayso_replays (
    key character varying NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE sayso_reservations (
    proposal_id character varying NOT NULL,
    bucket character varying NOT NULL,
    amount character varying NOT NULL,
    dated bigint NOT NULL
);
CREATE TABLE sayso_revisions (
    proposal_id character varying NOT NULL,
    revision integer NOT NULL,
    document character varying NOT NULL,
    fingerprint character varying NOT NULL,
    signed character varying NOT NULL,
    idempotency_key character varying NOT NULL
);
CREATE TABLE sayso_tool_results (
    key_hash character varying NOT NULL,
    request_hash character varying NOT NULL,
    result character varying NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE sayso_version (
    version_num character varying(32) NOT NULL
);
ALTER TABLE ONLY sayso_audit ALTER COLUMN id SET DEFAULT nextval('sayso_audit_id_seq'::regclass);
INSERT INTO sayso_audit VALUES (1, 1798220005.473697, 'proposal', 'proposed', 'req-1a2ae43c04fbf080b3042118ecf', 'pr-dc5dc9b9db7586de42d00850', 'acme', 'restock-agent', NULL, 'biYU8wV-DIr4_Gi_L5XHEvZeF-4DTQIq0VwO7B3SJqk', 'nlXAbj6su35oTvxoleJoanE4xkcs7j0ljKesQywaMGE', 'purchase', '1', 'high_impact', '1', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91', NULL, NULL, '201', 'revision 1', 'c7c290ac619cf18ec2feec99', '7416a09c1d77f6c83fb636a76982ed41d13d024108e8c4b2a4d756779c4cafc5', 'c05d7fc9f78c6539ba82a04338acb90ed9839725b515acc30832e8a6bd376908', 1);
INSERT INTO sayso_audit VALUES (2, 1798220005.6579983, 'execution', 'executing', 'req-1a2ae43c0fdcc67a23d1ed70403', 'pr-dc5dc9b9db7586de42d00850', 'acme', 'restock-agent', NULL, 'biYU8wV-DIr4_Gi_L5XHEvZeF-4DTQIq0VwO7B3SJqk', 'aMyWHmrgHcNlKUKQeZ8hbG-GofdNiYQ3ZlLpnVFh_AQ', 'purchase', '1', 'high_impact', '1', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91', 'ap-ef4b33f593263e38dbb7ad49', 'efdb0ae2-00b8-4c36-bf91-6bccc47dd517', NULL, 'ex-24b12bb4b597d690458142fc', '61aee04bcd9c24c27bcd3e09', '93994fc526630b828fc1a38afbe3226880c55605f72335885145a8b095c644ed', '3119a91b63e58646f08175f745bb502fbbb50cdeb70361e2c8d90a85f149fa32', 2);
INSERT INTO sayso_audit VALUES (3, 1798220005.7097983, 'execution', 'executed', 'req-1a2ae43c0fdcc67a23d1ed70403', 'pr-dc5dc9b9db7586de42d00850', 'acme', 'restock-agent', NULL, NULL, NULL, 'purchase', NULL, 'high_impact', '1', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91', 'ap-ef4b33f593263e38dbb7ad49', NULL, '201', 'ex-24b12bb4b597d690458142fc', 'e599b210a8cbd37b04e59634', 'fa2d1033348e7b749227a50527b9b2505cf762cdb278ab873ab603b5dc3ece43', '94e49924270857bac8687c5596c1eef2bef183a6bfb36f0e14209be4cacf7bb8', 3);
INSERT INTO sayso_audit VALUES (4, 1798220005.763748, 'proposal', 'proposed', 'req-1a2ae43c17b67ab10689fb021f7', 'pr-4ed07ad8bcac01646c8b6875', 'acme', 'restock-agent', NULL, 'biYU8wV-DIr4_Gi_L5XHEvZeF-4DTQIq0VwO7B3SJqk', 'cFKtOaiLlFq5yCUxKhjq-cIca2rKeEubLQ5bwYkIrVA', 'purchase', '1', 'high_impact', '1', 'sha256:af569ecfed933009d03b6860c9527dee5af0c6c16cfd5186dd6828d592b073f9', 'sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91', NULL, NULL, '201', 'revision 1', '79b2d29e78a186eaa27510a7', '8ac7505478f3b42c773adca3b42ab30db0efa1971bd332dabc0302b89cd61eea', '5cfdc4587f421d59010673a8c47dbb48c547dcc60e8f43897e1f77d31a560ab7', 4);
INSERT INTO sayso_audit VALUES (5, 1798220005.8985996, 'proposal', 'proposed', 'req-1a2ae43c203923ab686c9de723b', 'pr-b984aad6a733526e8c5f25ea', 'acme', 'restock-agent', NULL, 'biYU8wV-DIr4_Gi_L5XHEvZeF-4DTQIq0VwO7B3SJqk', 'OaqwC5vBa1sEdNAOnTXcHaxsIb2awux6RojCIjQdkws', 'purchase', '1', 'high_impact', '1', 'sha256:39843c9b248dc98b06a075168eea659e342462f8a5e683a21ab61b8fdf49afd7', 'sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91', NULL, NULL, '201', 'revision 1', 'b6c79da8753bf82d6aa76916', 'b74b1f426071f74cc297715d2c33561126332db7165220bc1ea5bce2ca927050', '386031e35ee6e8c87cb836d488f7cb3726b5191acae3ec5c80b15d8c2bb5c0b1', 5);
INSERT INTO sayso_audit_checkpoints VALUES (5, 'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLWNoZWNrcG9pbnQrand0Iiwia2lkIjoiU2xhNC05ZHNtUF9PTUhIcVNWQ1hyMU90TjhZZUNuaTB1d19PWkZtLVZJOCJ9.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiaWF0IjoxNzk4MjIwMDA1LCJwb3NpdGlvbiI6NSwiaGFzaCI6IjM4NjAzMWUzNWVlNmU4Yzg3Y2I4MzZkNDg4ZjdjYjM3MjZiNTE5MWFjYWUzZWM1YzgwYjE1ZDhjMmJiNWMwYjEiLCJwcmV2aW91cyI6IjAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAifQ.FAMIO5WYuyrtaQZO-BQWBDJ8QnGfkKnXpKNBOBw99ikTFzdspZNcP3IQKnwRuafdHR1hRPpOYihso6kdAYrAGA');
INSERT INTO sayso_executions VALUES ('ex-24b12bb4b597d690458142fc', 'pr-dc5dc9b9db7586de42d00850', 'ap-ef4b33f593263e38dbb7ad49', '99932f7a35bfd9a49e22dc5ee55d860103b3685730480132f979b496cdaa6e37', 'b78643065f2c8fc09a3e50df174fdfd48dc78e2e99fc603c4f7a614128376ad0', 'executed', '{"order": "ex-24b12bb4b597d690458142fc", "supplier_order": "SO-00001"}', 1798220005.6579983, NULL, true, NULL);
INSERT INTO sayso_proposals VALUES ('pr-dc5dc9b9db7586de42d00850', 'purchase', 'acme', 'restock-agent', 'restock-agent', NULL, 1, 'executed', NULL, '{"supplier": "prov-0193", "lines": [{"sku": "EMP-5521", "quantity": 1}], "currency": "MXN"}', NULL, 'ff3a4f4766563f9674c20714744a787a995447adc523fb487bd69dd17714e466', '41454fe52b220253e7b80e4a752f5f4279cd6965000f10b64c16c3523ee4447e', 1798220005.473697, 1798220005.7097983, NULL);
INSERT INTO sayso_proposals VALUES ('pr-4ed07ad8bcac01646c8b6875', 'purchase', 'acme', 'restock-agent', 'restock-agent', NULL, 1, 'pending_approval', NULL, '{"supplier": "prov-0193", "lines": [{"sku": "EMP-5521", "quantity": 2}], "currency": "MXN"}', NULL, '45643555a8f272b4fbbec69a4da08e2d6c93f06bf2e42451b737b8bba67c7b2f', '812246b9f470156e0c18e33178e5fd53d1535683a6face045eaaa40d57329376', 1798220005.763748, 1798220005.763748, 1798220010.763748);
INSERT INTO sayso_proposals VALUES ('pr-b984aad6a733526e8c5f25ea', 'purchase', 'acme', 'restock-agent', 'restock-agent', NULL, 1, 'pending_approval', NULL, '{"supplier": "prov-0193", "lines": [{"sku": "EMP-5521", "quantity": 3}], "currency": "MXN"}', NULL, '4989b2076fe12433685393f769f3e4a962f14e28a19105bbbc1ab655d248c5fe', '267f2d0abdb24fbdb94f3414500aa125f8f5051db69886434ee77ea938ca5a35', 1798220005.8985996, 1798220005.8985996, 1798220010.8985996);
INSERT INTO sayso_reservations VALUES ('pr-dc5dc9b9db7586de42d00850', 'eb3be4f8c3891757246105bf025e8875178c7de7c23c7039675f77c87e713e4f', '312.00', 1798220005);
INSERT INTO sayso_reservations VALUES ('pr-4ed07ad8bcac01646c8b6875', 'eb3be4f8c3891757246105bf025e8875178c7de7c23c7039675f77c87e713e4f', '624.00', 1798306405);
INSERT INTO sayso_reservations VALUES ('pr-b984aad6a733526e8c5f25ea', 'eb3be4f8c3891757246105bf025e8875178c7de7c23c7039675f77c87e713e4f', '936.00', 1798306405);
INSERT INTO sayso_revisions VALUES ('pr-dc5dc9b9db7586de42d00850', 1, '{"executor":"restock-agent","expires_at":"2026-12-26T17:33:25Z","format":1,"identifier":"pr-dc5dc9b9db7586de42d00850","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"312.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":1,"sku":"EMP-5521","total":{"amount":"260.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"260.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"52.00","currency":"MXN"}},"title":"Buy 1 × Shipping box from Empaques del Norte","type":"purchase"}', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwNSwiZXhwIjoxNzk4MzA2NDA1LCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItZGM1ZGM5YjlkYjc1ODZkZTQyZDAwODUwIiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjI1WiIsInRpdGxlIjoiQnV5IDEgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjMxMi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjoxLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6IjI2MC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiI1Mi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJub3RlIjpudWxsfX0.AD8YECWJhIS79BJO2_IhD7-a90Bj7hI_sIfBB4L-JXnavsIX9iik9Pc9Er73gjHjdqr4sIVnd_9B9L_6khFCJA', 'efdb0ae2-00b8-4c36-bf91-6bccc47dd517');
INSERT INTO sayso_revisions VALUES ('pr-4ed07ad8bcac01646c8b6875', 1, '{"executor":"restock-agent","expires_at":"2026-12-26T17:33:25Z","format":1,"identifier":"pr-4ed07ad8bcac01646c8b6875","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"624.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":2,"sku":"EMP-5521","total":{"amount":"520.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"520.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"104.00","currency":"MXN"}},"title":"Buy 2 × Shipping box from Empaques del Norte","type":"purchase"}', 'sha256:af569ecfed933009d03b6860c9527dee5af0c6c16cfd5186dd6828d592b073f9', 'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwNSwiZXhwIjoxNzk4MzA2NDA1LCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItNGVkMDdhZDhiY2FjMDE2NDZjOGI2ODc1IiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjI1WiIsInRpdGxlIjoiQnV5IDIgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjYyNC4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjoyLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6IjUyMC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiNTIwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiIxMDQuMDAiLCJjdXJyZW5jeSI6Ik1YTiJ9fSwibm90ZSI6bnVsbH19.XCYZmIkBXGorEzNavtgmc0pqySz4aIx-kpxTPZyxs-2VNX-uv4iWauo7h3B41COw8ndZ-bjv9fMdRb1E3-ARVw', '3dd1b5f2-bf62-4f64-86ea-674c2b5512a6');
INSERT INTO sayso_revisions VALUES ('pr-b984aad6a733526e8c5f25ea', 1, '{"executor":"restock-agent","expires_at":"2026-12-26T17:33:25Z","format":1,"identifier":"pr-b984aad6a733526e8c5f25ea","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"936.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":3,"sku":"EMP-5521","total":{"amount":"780.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"780.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"156.00","currency":"MXN"}},"title":"Buy 3 × Shipping box from Empaques del Norte","type":"purchase"}', 'sha256:39843c9b248dc98b06a075168eea659e342462f8a5e683a21ab61b8fdf49afd7', 'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwNSwiZXhwIjoxNzk4MzA2NDA1LCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItYjk4NGFhZDZhNzMzNTI2ZThjNWYyNWVhIiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjI1WiIsInRpdGxlIjoiQnV5IDMgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjkzNi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjozLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6Ijc4MC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiNzgwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiIxNTYuMDAiLCJjdXJyZW5jeSI6Ik1YTiJ9fSwibm90ZSI6bnVsbH19.pwxljwWXusneQGBdcolB5lG3zlX2VwK-DUHDPQRcApz9cTvjM7pdnWZ0_liZ6pTx2hWaxAVlmyvi0ZZDRGFK9Q', '52cc6d2e-128c-4f8b-a659-0bdf71619d18');
INSERT INTO sayso_version VALUES ('1');
SELECT pg_catalog.setval('sayso_audit_id_seq', 5, true);
ALTER TABLE ONLY sayso_audit_checkpoints
    ADD CONSTRAINT sayso_audit_checkpoints_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY sayso_audit
    ADD CONSTRAINT sayso_audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sayso_counters
    ADD CONSTRAINT sayso_counters_pkey PRIMARY KEY (key);
ALTER TABLE ONLY sayso_executions
    ADD CONSTRAINT sayso_executions_approval_id_key UNIQUE (approval_id);
ALTER TABLE ONLY sayso_executions
    ADD CONSTRAINT sayso_executions_key_hash_key UNIQUE (key_hash);
ALTER TABLE ONLY sayso_executions
    ADD CONSTRAINT sayso_executions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sayso_executions
    ADD CONSTRAINT sayso_executions_proposal_id_key UNIQUE (proposal_id);
ALTER TABLE ONLY sayso_outbox
    ADD CONSTRAINT sayso_outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sayso_proposals
    ADD CONSTRAINT sayso_proposals_key_hash_key UNIQUE (key_hash);
ALTER TABLE ONLY sayso_proposals
    ADD CONSTRAINT sayso_proposals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sayso_replays
    ADD CONSTRAINT sayso_replays_pkey PRIMARY KEY (key);
ALTER TABLE ONLY sayso_reservations
    ADD CONSTRAINT sayso_reservations_pkey PRIMARY KEY (proposal_id, bucket);
ALTER TABLE ONLY sayso_revisions
    ADD CONSTRAINT sayso_revisions_pkey PRIMARY KEY (proposal_id, revision);
ALTER TABLE ONLY sayso_tool_results
    ADD CONSTRAINT sayso_tool_results_pkey PRIMARY KEY (key_hash);
ALTER TABLE ONLY sayso_version
    ADD CONSTRAINT sayso_version_pkc PRIMARY KEY (version_num);
CREATE INDEX ix_sayso_audit_object_id ON sayso_audit USING btree (object_id);
CREATE UNIQUE INDEX ix_sayso_audit_position ON sayso_audit USING btree ("position");
CREATE INDEX ix_sayso_audit_request_id ON sayso_audit USING btree (request_id);
CREATE INDEX ix_sayso_counters_expires_at ON sayso_counters USING btree (expires_at);
CREATE INDEX ix_sayso_executions_status ON sayso_executions USING btree (status);
CREATE INDEX ix_sayso_outbox_due_at ON sayso_outbox USING btree (due_at);
CREATE INDEX ix_sayso_proposals_check_at ON sayso_proposals USING btree (check_at);
CREATE INDEX ix_sayso_proposals_wish_hash ON sayso_proposals USING btree (wish_hash);
CREATE INDEX ix_sayso_replays_expires_at ON sayso_replays USING btree (expires_at);
CREATE INDEX ix_sayso_tool_results_expires_at ON sayso_tool_results USING btree (expires_at);
CREATE UNIQUE INDEX sayso_executions_reverse_once ON sayso_executions USING btree (reverses) WHERE ((status)::text <> 'failed'::text);
CREATE INDEX sayso_proposals_by_executor ON sayso_proposals USING btree (executor, status);
CREATE INDEX sayso_reservations_by_bucket ON sayso_reservations USING btree (bucket, dated);
ALTER TABLE ONLY sayso_executions
    ADD CONSTRAINT sayso_executions_proposal_id_fkey FOREIGN KEY (proposal_id) REFERENCES sayso_proposals(id);
ALTER TABLE ONLY sayso_reservations
    ADD CONSTRAINT sayso_reservations_proposal_id_fkey FOREIGN KEY (proposal_id) REFERENCES sayso_proposals(id);
ALTER TABLE ONLY sayso_revisions
    ADD CONSTRAINT sayso_revisions_proposal_id_fkey FOREIGN KEY (proposal_id) REFERENCES sayso_proposals(id);
