CREATE TABLE approvals (
    id character varying NOT NULL,
    tenant character varying NOT NULL,
    client_id character varying NOT NULL,
    fingerprint character varying NOT NULL,
    resource character varying NOT NULL,
    type character varying NOT NULL,
    identifier character varying NOT NULL,
    revision integer NOT NULL,
    stated_by character varying NOT NULL,
    attested boolean NOT NULL,
    on_behalf_of character varying,
    not_after bigint NOT NULL,
    policy_version character varying NOT NULL,
    role character varying,
    audience character varying NOT NULL,
    votes_needed integer NOT NULL,
    method character varying NOT NULL,
    valid_for integer NOT NULL,
    named_person_id character varying,
    named_role character varying,
    asked_method character varying NOT NULL,
    scope character varying NOT NULL,
    binding_code character varying NOT NULL,
    binding_message character varying,
    state character varying NOT NULL,
    deadline bigint NOT NULL,
    created_at double precision NOT NULL,
    changed_at double precision NOT NULL,
    approved_at bigint,
    claimed_at bigint,
    claimed_with character varying,
    claimed_under json,
    stopped boolean NOT NULL,
    reason character varying,
    comment character varying,
    execution_id character varying
);
CREATE TABLE audit (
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
CREATE TABLE audit_checkpoints (
    "position" bigint NOT NULL,
    signed character varying NOT NULL
);
CREATE SEQUENCE audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE audit_id_seq OWNED BY audit.id;
CREATE TABLE counters (
    key character varying NOT NULL,
    hits integer NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE denial_runs (
    client_id character varying NOT NULL,
    audience character varying NOT NULL,
    denials integer NOT NULL,
    paused_until bigint NOT NULL
);
CREATE TABLE disabled_clients (
    client_id character varying NOT NULL
);
CREATE TABLE erased_identities (
    identity_key character varying NOT NULL
);
CREATE TABLE identities (
    issuer character varying NOT NULL,
    subject character varying NOT NULL,
    person_id character varying NOT NULL
);
CREATE TABLE invitations (
    secret_hash character varying NOT NULL,
    person_id character varying NOT NULL,
    vouched_by character varying,
    expires_at bigint NOT NULL
);
CREATE TABLE outbox (
    id character varying NOT NULL,
    kind character varying NOT NULL,
    payload json NOT NULL,
    attempts integer NOT NULL,
    due_at double precision,
    last_error character varying,
    forget_at double precision
);
CREATE TABLE passkeys (
    id character varying NOT NULL,
    person_id character varying NOT NULL,
    public_key character varying NOT NULL,
    sign_count bigint NOT NULL,
    name character varying NOT NULL,
    created_at bigint NOT NULL,
    used_at bigint,
    removed_at bigint
);
CREATE TABLE people (
    id character varying NOT NULL,
    tenant character varying NOT NULL,
    username character varying NOT NULL,
    name character varying NOT NULL,
    email character varying,
    provider_email character varying,
    named_by character varying,
    password_hash character varying,
    disabled boolean NOT NULL
);
CREATE TABLE replays (
    key character varying NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE reports (
    resource character varying NOT NULL,
    fingerprint character varying NOT NULL,
    state character varying NOT NULL,
    signed character varying NOT NULL,
    received_at double precision NOT NULL
);
CREATE TABLE requests (
    id_hash character varying NOT NULL,
    approval_id character varying NOT NULL,
    client_id character varying NOT NULL,
    named_person_id character varying,
    scope character varying NOT NULL,
    pinned_key character varying,
    ping character varying,
    expires_at bigint NOT NULL,
    next_poll_at double precision NOT NULL,
    redeemed boolean NOT NULL,
    forget_at bigint NOT NULL
);
CREATE TABLE revisions (
    fingerprint character varying NOT NULL,
    document character varying NOT NULL,
    signed character varying,
    heading json NOT NULL,
    erased boolean NOT NULL
);
CREATE TABLE revoked_tokens (
    id character varying NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE roles (
    person_id character varying NOT NULL,
    role character varying NOT NULL,
    granted_by character varying NOT NULL,
    granted_at bigint NOT NULL
);
CREATE TABLE server_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE sessions (
    id character varying NOT NULL,
    secret_hash character varying NOT NULL,
    person_id character varying NOT NULL,
    amr character varying NOT NULL,
    passkey_id character varying,
    provider character varying,
    reauth_for character varying,
    device character varying NOT NULL,
    signed_in_at bigint NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE votes (
    approval_id character varying NOT NULL,
    person_id character varying NOT NULL,
    decision character varying NOT NULL,
    role character varying,
    method character varying NOT NULL,
    policy_version character varying NOT NULL,
    fingerprint character varying NOT NULL,
    amr character varying NOT NULL,
    authenticated_at bigint NOT NULL,
    passkey_id character varying,
    evidence json,
    cast_at double precision NOT NULL
);
ALTER TABLE ONLY audit ALTER COLUMN id SET DEFAULT nextval('audit_id_seq'::regclass);
INSERT INTO approvals VALUES ('ap-ef4b33f593263e38dbb7ad49', 'acme', 'restock-agent', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'http://localhost:20458', 'purchase', 'pr-dc5dc9b9db7586de42d00850', 1, 'resource', true, NULL, 1798306405, 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'purchasing', 'role:purchasing', 1, 'session', 900, NULL, NULL, 'session', 'openid', 'C29-CHV', NULL, 'executed', 1798220905, 1798220005.5056696, 1798220005.72349, 1798220005, 1798220005, 'aMyWHmrgHcNlKUKQeZ8hbG-GofdNiYQ3ZlLpnVFh_AQ', '{"rule": {"policy_version": "sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4", "role": "purchasing", "votes_needed": 1, "method": "session"}, "voters": ["person-bb61cd7a91661c4356139fd6"]}', false, NULL, NULL, 'ex-24b12bb4b597d690458142fc');
INSERT INTO approvals VALUES ('ap-de331b26a534ad54bce587d5', 'acme', 'restock-agent', 'sha256:af569ecfed933009d03b6860c9527dee5af0c6c16cfd5186dd6828d592b073f9', 'http://localhost:20458', 'purchase', 'pr-4ed07ad8bcac01646c8b6875', 1, 'resource', true, NULL, 1798306405, 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'purchasing', 'role:purchasing', 1, 'session', 900, NULL, NULL, 'session', 'openid', 'BW2-932', NULL, 'denied', 1798223605, 1798220005.7835815, 1798220005.8547044, NULL, NULL, NULL, NULL, false, NULL, 'Too early, señor', NULL);
INSERT INTO approvals VALUES ('ap-d65857368eedd36c24a21b40', 'acme', 'restock-agent', 'sha256:39843c9b248dc98b06a075168eea659e342462f8a5e683a21ab61b8fdf49afd7', 'http://localhost:20458', 'purchase', 'pr-b984aad6a733526e8c5f25ea', 1, 'resource', true, NULL, 1798306405, 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'purchasing', 'role:purchasing', 1, 'session', 900, NULL, NULL, 'session', 'openid', 'F42-6G5', NULL, 'pending', 1798223605, 1798220005.9190614, 1798220005.9190614, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO audit VALUES (1, 1798220005.2164247, 'person', 'added', 'test', NULL, 'acme', NULL, 'person-bb61cd7a91661c4356139fd6', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '37d622bbd7da1f125d6127bf488f09f25419aee12677c297c062695fee0701d7', 1);
INSERT INTO audit VALUES (2, 1798220005.2164247, 'person', 'roles-set', 'test', NULL, 'acme', NULL, 'person-bb61cd7a91661c4356139fd6', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'purchasing', '7b1e5833aa1726e11291578a', '9d0052dcc9f33362fa475f7ec8aacb4c47dc4617059ec31e761f5d1b0db5dba1', 'c2e269619455844f629b98ca336322385583f25eb81a438205d966027ff23365', 2);
INSERT INTO audit VALUES (3, 1798220005.2164247, 'person', 'added', 'test', NULL, 'acme', NULL, 'person-56f7174ec314536e6f07844f', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '979984b585744e318bff5cae3cc4b03b4b2c1284dfb93186dfb04ac6d8903587', 3);
INSERT INTO audit VALUES (4, 1798220005.2164247, 'person', 'roles-set', 'test', NULL, 'acme', NULL, 'person-56f7174ec314536e6f07844f', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'purchasing', '7dfc5376ef4aa9cd472aa60f', 'ce256feb8acd26f857f43d0b534af0b23c9b646687e4d1d35bae6dc7d9f7803b', '3f7bded6c652cb99bdedf469c19d9f988ccfa45d909f1d38712933a9918b3600', 4);
INSERT INTO audit VALUES (5, 1798220005.2164247, 'person', 'added', 'test', NULL, 'acme', NULL, 'person-a5bdb8028ec43ae0c97ef65c', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'e47703d061c5005642806bf8a2399a1d6e51c5bb254e4951be15eec6b1f01c9f', 5);
INSERT INTO audit VALUES (6, 1798220005.2164247, 'person', 'roles-set', 'test', NULL, 'acme', NULL, 'person-a5bdb8028ec43ae0c97ef65c', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, '83750ed7321d0309d5d5f01381d13a6496eed2da5e874439c23923765e826137', 6);
INSERT INTO audit VALUES (7, 1798220005.2164247, 'person', 'added', 'test', NULL, 'globex', NULL, 'person-a805cb9ab13f48ce3a50b6a3', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'aee92bdb8f995211a2804569b9029d875c5b3719776f7ab6bd07ef7ac6079433', 7);
INSERT INTO audit VALUES (8, 1798220005.2164247, 'person', 'roles-set', 'test', NULL, 'globex', NULL, 'person-a805cb9ab13f48ce3a50b6a3', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'purchasing', '9a0adbdb81b2ceb6ece1e0c3', 'ff9f270137c9d1b0a0c542b0dd1b2b06227c2cd4e57685fc65bca2ff48e7df58', 'bb410110b57ae55f41a14681a2b6ea812499b41133f7015dc3403f5a3653cd85', 8);
INSERT INTO audit VALUES (9, 1798220005.2164247, 'person', 'added', 'test', NULL, 'acme', NULL, 'person-2d0933f5988c5de321575e17', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '926eab8b1351c093fda5b2fc2cb5bdbe9597f8d59c7ce0f9e22eb2a1babd49c6', 9);
INSERT INTO audit VALUES (10, 1798220005.2164247, 'person', 'roles-set', 'test', NULL, 'acme', NULL, 'person-2d0933f5988c5de321575e17', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, '85ba7b0edd655e7ecfe61fa14cb309ace65fe30f577d110dcc327f3e9401c409', 10);
INSERT INTO audit VALUES (11, 1798220005.2164247, 'person', 'added', 'test', NULL, 'acme', NULL, 'person-8290087a2429cf6e5337cc80', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '1f541996f06fba9f2d7012fe01f6f1d7784cc2a53646bf0d7ccfee7a90c3985d', 11);
INSERT INTO audit VALUES (12, 1798220005.2164247, 'person', 'roles-set', 'test', NULL, 'acme', NULL, 'person-8290087a2429cf6e5337cc80', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, 'ff367f4693d956c985d6d88514552bc4bf3cd02750ec8b37d468baf6ef42f8d3', 12);
INSERT INTO audit VALUES (13, 1798220005.3365037, 'session', 'started', 'req-1a2ae43bfaabf3f1bdcde1f0854', NULL, NULL, NULL, 'person-bb61cd7a91661c4356139fd6', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '303', 'pwd', '6986daa14bec454fe3ac6d37', '8182b793fd275ce7e8e814e8a9a350e326228e711d536a2b6381063ff3eb00c7', 'd80d0846db2f15bb1c8c73099d2b72af5db8a62e2601c527f32bb95e499e59ab', 13);
INSERT INTO audit VALUES (14, 1798220005.3724928, 'invitation', 'issued', 'test', NULL, 'acme', NULL, 'person-bb61cd7a91661c4356139fd6', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '459dbb27f92e4eaccf111f9a3f7242da875c7542b2642f7c2df2c8f09d249410', 14);
INSERT INTO audit VALUES (15, 1798220005.4136922, 'passkey', 'enrolled', 'req-1a2ae43c02428c20c19af939d23', NULL, 'acme', NULL, 'person-bb61cd7a91661c4356139fd6', 'THeXtgAhFmEYTnI4TQKFxA', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '303', NULL, NULL, NULL, '42d2614bc4a6ef38954bccdd4c32f130f5d1366027fcc062fd5ff5b4d11fe737', 15);
INSERT INTO audit VALUES (16, 1798220005.4136922, 'session', 'ended', 'req-1a2ae43c02428c20c19af939d23', NULL, 'acme', NULL, 'person-bb61cd7a91661c4356139fd6', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '303', NULL, NULL, NULL, '5e59b9e3f40216644a2ecca873155b82922d96c8d5f36e893dc30c97f3e56c11', 16);
INSERT INTO audit VALUES (17, 1798220005.4136922, 'session', 'started', 'req-1a2ae43c02428c20c19af939d23', NULL, 'acme', NULL, 'person-bb61cd7a91661c4356139fd6', 'THeXtgAhFmEYTnI4TQKFxA', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '303', 'pop', '3bd502ec5a8d6a3e233781a7', 'ea21d7cc81a6bd93a94c54c4ee2300f7cbfe96b8fc4a66b075f45af5aaf0d714', '1d701a0bc03538e03c3dc6d053836aa8912b63789f524180842d7c9755bb92b4', 17);
INSERT INTO audit VALUES (18, 1798220005.4500668, 'token', 'issued', 'req-1a2ae43c0470b19a56e7677d8d1', NULL, 'acme', 'restock-agent', NULL, 'biYU8wV-DIr4_Gi_L5XHEvZeF-4DTQIq0VwO7B3SJqk', 'nlXAbj6su35oTvxoleJoanE4xkcs7j0ljKesQywaMGE', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '200', 'http://localhost:20458', '9cef78754c1ea0ec8ce7049b', 'a997c01fa1f5e19080e828d84adeb8b3eece066ca894efe085a2dbe4558f31b1', 'ca7f185b61765e8f4b1a862edacf3527bf7c7bdf09319a1f50dd897eee628cb6', 18);
INSERT INTO audit VALUES (19, 1798220005.5056696, 'approval', 'pending', 'req-1a2ae43c07e15837f3a23cdce42', 'pr-dc5dc9b9db7586de42d00850', 'acme', 'restock-agent', NULL, 'Qe2oBB8anUuL_bq81vgW4Qm8yuAgvI2eGA3UCtC0Hr8', NULL, 'purchase', NULL, 'high_impact', '1', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'ap-ef4b33f593263e38dbb7ad49', NULL, '200', NULL, NULL, NULL, 'fdad2aa70f164e8a1f5177529176796fb70f9dc20654f52c36f87bb48472cbbe', 19);
INSERT INTO audit VALUES (20, 1798220005.5532374, 'vote', 'approve', 'req-1a2ae43c0b09b2adb71d5f8c248', 'pr-dc5dc9b9db7586de42d00850', 'acme', NULL, 'person-bb61cd7a91661c4356139fd6', 'THeXtgAhFmEYTnI4TQKFxA', NULL, 'purchase', NULL, 'high_impact', '1', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'ap-ef4b33f593263e38dbb7ad49', NULL, '303', 'role=purchasing method=passkey', '9d989a087d37edf3cbe7a03f', '9ded92b25bde777d8d4727425f2b678568b5bad14cdf717ca1be5d3f843d6d56', 'ba5d0ca25d6ce5c809c36b8b96adf3b4e85a2f1570084dfdedca0653737296b9', 20);
INSERT INTO audit VALUES (21, 1798220005.5532374, 'approval', 'approved', 'req-1a2ae43c0b09b2adb71d5f8c248', 'pr-dc5dc9b9db7586de42d00850', 'acme', NULL, 'person-bb61cd7a91661c4356139fd6', NULL, NULL, 'purchase', NULL, 'high_impact', '1', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'ap-ef4b33f593263e38dbb7ad49', NULL, '303', NULL, NULL, NULL, 'ed0cf7e879c44163bfa83c419049fc8ad4676bbe900430c12644d0d95cce5f71', 21);
INSERT INTO audit VALUES (22, 1798220005.6114302, 'token', 'issued', 'req-1a2ae43c0e944b3e1343252be2b', 'pr-dc5dc9b9db7586de42d00850', 'acme', 'restock-agent', 'person-bb61cd7a91661c4356139fd6', 'biYU8wV-DIr4_Gi_L5XHEvZeF-4DTQIq0VwO7B3SJqk', 'aMyWHmrgHcNlKUKQeZ8hbG-GofdNiYQ3ZlLpnVFh_AQ', 'purchase', NULL, 'high_impact', '1', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'ap-ef4b33f593263e38dbb7ad49', NULL, '200', 'http://localhost:20458', '02281cd5bb487f8fd0b4193a', 'f3b4239645093096d5594c2765a9d7bbd63a1db267098b7fa8158d68c24d6e21', 'b15293d821a8b5db7f7e66d19f750aad50fb9e879c25634cfad87500684c1fc4', 22);
INSERT INTO audit VALUES (23, 1798220005.6517017, 'approval', 'claimed', 'req-1a2ae43c11254f4060b2a09da28', 'pr-dc5dc9b9db7586de42d00850', 'acme', 'http://localhost:20458', NULL, 'Sla4-9dsmP_OMHHqSVCXr1OtN8YeCni0uw_OZFm-VI8', 'aMyWHmrgHcNlKUKQeZ8hbG-GofdNiYQ3ZlLpnVFh_AQ', 'purchase', NULL, 'high_impact', '1', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'ap-ef4b33f593263e38dbb7ad49', NULL, '200', NULL, NULL, NULL, '55fbadc3f75ce8e223fab3206643acad3f96439cf21b199c133d048ee64bff7e', 23);
INSERT INTO audit VALUES (24, 1798220005.72349, 'approval', 'executed', 'req-1a2ae43c15adff983c69308e6ad', 'pr-dc5dc9b9db7586de42d00850', 'acme', 'http://localhost:20458', NULL, 'Sla4-9dsmP_OMHHqSVCXr1OtN8YeCni0uw_OZFm-VI8', NULL, 'purchase', NULL, 'high_impact', '1', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'ap-ef4b33f593263e38dbb7ad49', NULL, '200', NULL, NULL, NULL, '447df9b0f388bc66b4815394897900eb4001028e77c6162eceda13023c8debdb', 24);
INSERT INTO audit VALUES (25, 1798220005.7498848, 'token', 'issued', 'req-1a2ae43c17402e37ca972f3d8da', NULL, 'acme', 'restock-agent', NULL, 'biYU8wV-DIr4_Gi_L5XHEvZeF-4DTQIq0VwO7B3SJqk', 'cFKtOaiLlFq5yCUxKhjq-cIca2rKeEubLQ5bwYkIrVA', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '200', 'http://localhost:20458', 'b5f416d14b3454d918f52477', 'f7bb869d1eae4a15dcb22357fbccb04ab0e4a9e0abe2f5cfefa1dc7fb384d448', 'e1064f2381aaabfd745d030d6178adfbb5f57b3a067322b9ccd0587075ad61e6', 25);
INSERT INTO audit VALUES (26, 1798220005.7835815, 'approval', 'pending', 'req-1a2ae43c194ffacaca738d0708c', 'pr-4ed07ad8bcac01646c8b6875', 'acme', 'restock-agent', NULL, 'Qe2oBB8anUuL_bq81vgW4Qm8yuAgvI2eGA3UCtC0Hr8', NULL, 'purchase', NULL, 'high_impact', '1', 'sha256:af569ecfed933009d03b6860c9527dee5af0c6c16cfd5186dd6828d592b073f9', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'ap-de331b26a534ad54bce587d5', NULL, '200', NULL, NULL, NULL, 'f95fd9bbef56e07df6713028a3e9023178bfc4e829bea779f7d5e5e8d90c59cb', 26);
INSERT INTO audit VALUES (27, 1798220005.8059819, 'session', 'started', 'req-1a2ae43c1a4b74f007a8bf3d264', NULL, NULL, NULL, 'person-56f7174ec314536e6f07844f', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '303', 'pwd', '628f8f7b7f824d5b7418956a', '4c1f31d29d0bec80914757aa7bc0a1fc1f2ff67cc3510191ff685e7ce2a34f89', 'db8cc4dce6d1afe6b88e2b29324b062f839b193c365866e645d208b029073203', 27);
INSERT INTO audit VALUES (28, 1798220005.8547044, 'vote', 'deny', 'req-1a2ae43c1dd76f3fdde4679e991', 'pr-4ed07ad8bcac01646c8b6875', 'acme', NULL, 'person-56f7174ec314536e6f07844f', NULL, NULL, 'purchase', NULL, 'high_impact', '1', 'sha256:af569ecfed933009d03b6860c9527dee5af0c6c16cfd5186dd6828d592b073f9', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'ap-de331b26a534ad54bce587d5', NULL, '303', 'role=purchasing method=session', '30994639b2976a06bd1dc9a1', '0f3b42849ba4549fb1333444aa8703ed578ad9d68bf69309c23c8dc6533e347b', 'de510178c33fe1fab7161123d8a4bd701039a31668b71d83a302f3bcdcd57a32', 28);
INSERT INTO audit VALUES (29, 1798220005.8547044, 'approval', 'denied', 'req-1a2ae43c1dd76f3fdde4679e991', 'pr-4ed07ad8bcac01646c8b6875', 'acme', NULL, 'person-56f7174ec314536e6f07844f', NULL, NULL, 'purchase', NULL, 'high_impact', '1', 'sha256:af569ecfed933009d03b6860c9527dee5af0c6c16cfd5186dd6828d592b073f9', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'ap-de331b26a534ad54bce587d5', NULL, '303', NULL, NULL, NULL, 'b1bb9b5f552b1e9020e0fef2d1c031230cdc98b0f5e3550160ca468eb752828b', 29);
INSERT INTO audit VALUES (30, 1798220005.887294, 'token', 'issued', 'req-1a2ae43c1fd9d701059a1bb937c', NULL, 'acme', 'restock-agent', NULL, 'biYU8wV-DIr4_Gi_L5XHEvZeF-4DTQIq0VwO7B3SJqk', 'OaqwC5vBa1sEdNAOnTXcHaxsIb2awux6RojCIjQdkws', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '200', 'http://localhost:20458', '73d2fcf4d234e2620257130c', 'd19f1921ecb80057de284b6cc19072d76e8d2af992ca71dcb94957fc737e19fa', 'a2a2bd7deb70bb93e2da260d30d4b003558c6d7ad9965211c900784afffa9a3f', 30);
INSERT INTO audit VALUES (31, 1798220005.9190614, 'approval', 'pending', 'req-1a2ae43c219a546a59619d6a764', 'pr-b984aad6a733526e8c5f25ea', 'acme', 'restock-agent', NULL, 'Qe2oBB8anUuL_bq81vgW4Qm8yuAgvI2eGA3UCtC0Hr8', NULL, 'purchase', NULL, 'high_impact', '1', 'sha256:39843c9b248dc98b06a075168eea659e342462f8a5e683a21ab61b8fdf49afd7', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'ap-d65857368eedd36c24a21b40', NULL, '200', NULL, NULL, NULL, '6e5747f9ac7a1e2af7c4edf209552a499c28ba39805e01ea079165705ac14cd5', 31);
INSERT INTO audit_checkpoints VALUES (31, 'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLWNoZWNrcG9pbnQrand0Iiwia2lkIjoiMUVPaDRwN0t5a0ZOZlBSajJ5Rk9pZy05M0ZlYjB1a0NNZEJyRGFyelJMdyJ9.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDg2IiwiaWF0IjoxNzk4MjIwMDA1LCJwb3NpdGlvbiI6MzEsImhhc2giOiI2ZTU3NDdmOWFjN2ExZTJhZjdjNGVkZjIwOTU1MmE0OTljMjhiYTM5ODA1ZTAxZWEwNzkxNjU3MDVhYzE0Y2Q1IiwicHJldmlvdXMiOiIwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwIn0.pD4aBguUMAm6ev1TRUBnjsOSAwmd8nER40gaprcdShPJEGM3DzprYRAJv7JiwtPn23s-H6N24xoUhw-4z20KDg');
INSERT INTO denial_runs VALUES ('restock-agent', '', 1, 0);
INSERT INTO passkeys VALUES ('THeXtgAhFmEYTnI4TQKFxA', 'person-bb61cd7a91661c4356139fd6', 'pQECAyYgASFYIE2NZ7wnJeF0iv-TRvbFrirQP3q7QUQdZ3z6-u_Alt98IlggQi16gmnueHeXoJZWE1MdBxPnoPZPAHJlzK_XZjYUb7Y', 2, '', 1798220005, 1798220005, NULL);
INSERT INTO people VALUES ('person-bb61cd7a91661c4356139fd6', 'acme', 'ana', 'Ana Torres', 'ana@acme.example', NULL, NULL, NULL, false);
INSERT INTO people VALUES ('person-56f7174ec314536e6f07844f', 'acme', 'bruno', 'Bruno Díaz', 'bruno@acme.example', NULL, NULL, NULL, false);
INSERT INTO people VALUES ('person-a5bdb8028ec43ae0c97ef65c', 'acme', 'carla', 'Carla Ruiz', 'carla@acme.example', NULL, NULL, NULL, false);
INSERT INTO people VALUES ('person-a805cb9ab13f48ce3a50b6a3', 'globex', 'gil', 'Gil Navarro', 'gil@globex.example', NULL, NULL, NULL, false);
INSERT INTO people VALUES ('person-2d0933f5988c5de321575e17', 'acme', 'diego', 'Diego Salas', 'diego@acme.example', NULL, NULL, NULL, false);
INSERT INTO people VALUES ('person-8290087a2429cf6e5337cc80', 'acme', 'elena', 'Elena Mora', 'elena@acme.example', NULL, NULL, NULL, false);
INSERT INTO reports VALUES ('http://localhost:20458', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'executed', 'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJlcG9ydCtqd3QiLCJraWQiOiJTbGE0LTlkc21QX09NSEhxU1ZDWHIxT3ROOFllQ25pMHV3X09aRm0tVkk4In0.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwNSwiZmluZ2VycHJpbnQiOiJzaGEyNTY6MzcxN2ZjZWFiNGY4ZTJjNDZjYmFiMWZlZjIyMjM4ZmZkNDEwNWZkODQxZGQ2NDQ3YTdhYTU4NzkzM2NlOTZlNCIsInN0YXRlIjoiZXhlY3V0ZWQiLCJleGVjdXRpb25faWQiOiJleC0yNGIxMmJiNGI1OTdkNjkwNDU4MTQyZmMifQ.YVYU5vxZn_3wie0uAA6F7uJSvug2yEiPQf_i-f0llHo5p3duyHzQo9fDXh4zYROp7ngGnJvSQwU_DJQIXYHsIw', 1798220005.72349);
INSERT INTO requests VALUES ('03a481c221e982efc2adedb1bbd2a78e2fdfb07a8a01ae2a30759a057e0146e6', 'ap-ef4b33f593263e38dbb7ad49', 'restock-agent', NULL, 'openid', NULL, NULL, 1798223605, 0, true, 1798911205);
INSERT INTO requests VALUES ('809c9a49ba48063048060d31dc4050c5d48df4c2cbcd4f35babd23b682fe05b5', 'ap-de331b26a534ad54bce587d5', 'restock-agent', NULL, 'openid', NULL, NULL, 1798223605, 0, false, 1798911205);
INSERT INTO requests VALUES ('83b003f78fae4bce620e0f80d6f482880db7e1c85c05ce60142126ef29f2e8a1', 'ap-d65857368eedd36c24a21b40', 'restock-agent', NULL, 'openid', NULL, NULL, 1798223605, 0, false, 1798911205);
INSERT INTO revisions VALUES ('sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', '{"executor":"restock-agent","expires_at":"2026-12-26T17:33:25Z","format":1,"identifier":"pr-dc5dc9b9db7586de42d00850","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"312.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":1,"sku":"EMP-5521","total":{"amount":"260.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"260.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"52.00","currency":"MXN"}},"title":"Buy 1 × Shipping box from Empaques del Norte","type":"purchase"}', 'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwNSwiZXhwIjoxNzk4MzA2NDA1LCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItZGM1ZGM5YjlkYjc1ODZkZTQyZDAwODUwIiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjI1WiIsInRpdGxlIjoiQnV5IDEgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjMxMi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjoxLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6IjI2MC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiI1Mi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJub3RlIjpudWxsfX0.AD8YECWJhIS79BJO2_IhD7-a90Bj7hI_sIfBB4L-JXnavsIX9iik9Pc9Er73gjHjdqr4sIVnd_9B9L_6khFCJA', '{"title": "Buy 1 \u00d7 Shipping box from Empaques del Norte", "summary": {"supplier": "prov-0193", "total": {"amount": "312.00", "currency": "MXN"}}}', false);
INSERT INTO revisions VALUES ('sha256:af569ecfed933009d03b6860c9527dee5af0c6c16cfd5186dd6828d592b073f9', '{"executor":"restock-agent","expires_at":"2026-12-26T17:33:25Z","format":1,"identifier":"pr-4ed07ad8bcac01646c8b6875","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"624.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":2,"sku":"EMP-5521","total":{"amount":"520.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"520.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"104.00","currency":"MXN"}},"title":"Buy 2 × Shipping box from Empaques del Norte","type":"purchase"}', 'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwNSwiZXhwIjoxNzk4MzA2NDA1LCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItNGVkMDdhZDhiY2FjMDE2NDZjOGI2ODc1IiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjI1WiIsInRpdGxlIjoiQnV5IDIgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjYyNC4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjoyLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6IjUyMC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiNTIwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiIxMDQuMDAiLCJjdXJyZW5jeSI6Ik1YTiJ9fSwibm90ZSI6bnVsbH19.XCYZmIkBXGorEzNavtgmc0pqySz4aIx-kpxTPZyxs-2VNX-uv4iWauo7h3B41COw8ndZ-bjv9fMdRb1E3-ARVw', '{"title": "Buy 2 \u00d7 Shipping box from Empaques del Norte", "summary": {"supplier": "prov-0193", "total": {"amount": "624.00", "currency": "MXN"}}}', false);
INSERT INTO revisions VALUES ('sha256:39843c9b248dc98b06a075168eea659e342462f8a5e683a21ab61b8fdf49afd7', '{"executor":"restock-agent","expires_at":"2026-12-26T17:33:25Z","format":1,"identifier":"pr-b984aad6a733526e8c5f25ea","note":null,"on_behalf_of":null,"policy":"sha256:af4b5dd3d0332fa9d0adc2dbe3bc1ad2903485f2f010812eda00e2dd4954bf91","proposed_by":"restock-agent","resource":"http://localhost:20458","revision":1,"stated_by":"resource","summary":{"supplier":"prov-0193","total":{"amount":"936.00","currency":"MXN"}},"tenant":"acme","terms":{"lines":[{"name":"Shipping box","quantity":3,"sku":"EMP-5521","total":{"amount":"780.00","currency":"MXN"},"unit_price":{"amount":"260.00","currency":"MXN"}}],"payment_terms":"net 30","ship_to":{"address":"Av. Industrial 1200, Monterrey, NL","name":"North warehouse"},"subtotal":{"amount":"780.00","currency":"MXN"},"supplier":{"id":"prov-0193","name":"Empaques del Norte"},"tax":{"amount":"156.00","currency":"MXN"}},"title":"Buy 3 × Shipping box from Empaques del Norte","type":"purchase"}', 'eyJhbGciOiJFUzI1NiIsInR5cCI6InNheXNvLXJldmlzaW9uK2p3dCIsImtpZCI6IlNsYTQtOWRzbVBfT01ISHFTVkNYcjFPdE44WWVDbmkwdXdfT1pGbS1WSTgifQ.eyJpc3MiOiJodHRwOi8vbG9jYWxob3N0OjIwNDU4IiwiYXVkIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiIsImlhdCI6MTc5ODIyMDAwNSwiZXhwIjoxNzk4MzA2NDA1LCJyZXZpc2lvbiI6eyJmb3JtYXQiOjEsInJlc291cmNlIjoiaHR0cDovL2xvY2FsaG9zdDoyMDQ1OCIsInRlbmFudCI6ImFjbWUiLCJ0eXBlIjoicHVyY2hhc2UiLCJpZGVudGlmaWVyIjoicHItYjk4NGFhZDZhNzMzNTI2ZThjNWYyNWVhIiwicmV2aXNpb24iOjEsInN0YXRlZF9ieSI6InJlc291cmNlIiwicHJvcG9zZWRfYnkiOiJyZXN0b2NrLWFnZW50IiwiZXhlY3V0b3IiOiJyZXN0b2NrLWFnZW50Iiwib25fYmVoYWxmX29mIjpudWxsLCJwb2xpY3kiOiJzaGEyNTY6YWY0YjVkZDNkMDMzMmZhOWQwYWRjMmRiZTNiYzFhZDI5MDM0ODVmMmYwMTA4MTJlZGEwMGUyZGQ0OTU0YmY5MSIsImV4cGlyZXNfYXQiOiIyMDI2LTEyLTI2VDE3OjMzOjI1WiIsInRpdGxlIjoiQnV5IDMgw5cgU2hpcHBpbmcgYm94IGZyb20gRW1wYXF1ZXMgZGVsIE5vcnRlIiwic3VtbWFyeSI6eyJzdXBwbGllciI6InByb3YtMDE5MyIsInRvdGFsIjp7ImFtb3VudCI6IjkzNi4wMCIsImN1cnJlbmN5IjoiTVhOIn19LCJ0ZXJtcyI6eyJsaW5lcyI6W3sibmFtZSI6IlNoaXBwaW5nIGJveCIsInF1YW50aXR5IjozLCJza3UiOiJFTVAtNTUyMSIsInRvdGFsIjp7ImFtb3VudCI6Ijc4MC4wMCIsImN1cnJlbmN5IjoiTVhOIn0sInVuaXRfcHJpY2UiOnsiYW1vdW50IjoiMjYwLjAwIiwiY3VycmVuY3kiOiJNWE4ifX1dLCJwYXltZW50X3Rlcm1zIjoibmV0IDMwIiwic2hpcF90byI6eyJhZGRyZXNzIjoiQXYuIEluZHVzdHJpYWwgMTIwMCwgTW9udGVycmV5LCBOTCIsIm5hbWUiOiJOb3J0aCB3YXJlaG91c2UifSwic3VidG90YWwiOnsiYW1vdW50IjoiNzgwLjAwIiwiY3VycmVuY3kiOiJNWE4ifSwic3VwcGxpZXIiOnsiaWQiOiJwcm92LTAxOTMiLCJuYW1lIjoiRW1wYXF1ZXMgZGVsIE5vcnRlIn0sInRheCI6eyJhbW91bnQiOiIxNTYuMDAiLCJjdXJyZW5jeSI6Ik1YTiJ9fSwibm90ZSI6bnVsbH19.pwxljwWXusneQGBdcolB5lG3zlX2VwK-DUHDPQRcApz9cTvjM7pdnWZ0_liZ6pTx2hWaxAVlmyvi0ZZDRGFK9Q', '{"title": "Buy 3 \u00d7 Shipping box from Empaques del Norte", "summary": {"supplier": "prov-0193", "total": {"amount": "936.00", "currency": "MXN"}}}', false);
INSERT INTO roles VALUES ('person-bb61cd7a91661c4356139fd6', 'purchasing', 'operator', 1798220005);
INSERT INTO roles VALUES ('person-56f7174ec314536e6f07844f', 'purchasing', 'operator', 1798220005);
INSERT INTO roles VALUES ('person-a805cb9ab13f48ce3a50b6a3', 'purchasing', 'operator', 1798220005);
INSERT INTO server_version VALUES ('1');
INSERT INTO votes VALUES ('ap-ef4b33f593263e38dbb7ad49', 'person-bb61cd7a91661c4356139fd6', 'approve', 'purchasing', 'passkey', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4', 'pop', 1798220005, 'THeXtgAhFmEYTnI4TQKFxA', '{"statement": {"type": "sayso-vote", "approval_id": "ap-ef4b33f593263e38dbb7ad49", "fingerprint": "sha256:3717fceab4f8e2c46cbab1fef22238ffd4105fd841dd6447a7aa587933ce96e4", "decision": "approve", "issuer": "http://localhost:20486", "nonce": "1798220605.d7dz08THjLJkeBuzEtK8lA.Orkzr8Dj6TeWfndmbUb2s15AOLUtXgZpn4V1OOmOyoI", "expires_at": 1798220605}, "public_key": "pQECAyYgASFYIE2NZ7wnJeF0iv-TRvbFrirQP3q7QUQdZ3z6-u_Alt98IlggQi16gmnueHeXoJZWE1MdBxPnoPZPAHJlzK_XZjYUb7Y", "clientDataJSON": "eyJ0eXBlIjogIndlYmF1dGhuLmdldCIsICJjaGFsbGVuZ2UiOiAicXV3RUxJRnktd0hYTHJWNzJRZ3lmYlByUmhvbm9DejIwTjRTQ2tDbDdJayIsICJvcmlnaW4iOiAiaHR0cDovL2xvY2FsaG9zdDoyMDQ4NiJ9", "authenticatorData": "SZYN5YgOjGh0NBcPZHZgW4_krrmihjLHmVzzuoMdl2MFAAAAAg", "signature": "MEQCIBPNNCmXADrZjEoZsVS0gN_7_0hFgAsc-azxSQ8rmIV2AiBhsEvp-dnuMzohO0hhRGWJvDF_P_-eoKnH-TXRl78v3w"}', 1798220005.5532374);
INSERT INTO votes VALUES ('ap-de331b26a534ad54bce587d5', 'person-56f7174ec314536e6f07844f', 'deny', 'purchasing', 'session', 'sha256:9b6b2698742035aaea2bb030134a5817748e689879f3b6892c24680cd219f0d4', 'sha256:af569ecfed933009d03b6860c9527dee5af0c6c16cfd5186dd6828d592b073f9', 'pwd', 1798220005, NULL, NULL, 1798220005.8547044);
SELECT pg_catalog.setval('audit_id_seq', 31, true);
ALTER TABLE ONLY approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY audit_checkpoints
    ADD CONSTRAINT audit_checkpoints_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (key);
ALTER TABLE ONLY denial_runs
    ADD CONSTRAINT denial_runs_pkey PRIMARY KEY (client_id, audience);
ALTER TABLE ONLY disabled_clients
    ADD CONSTRAINT disabled_clients_pkey PRIMARY KEY (client_id);
ALTER TABLE ONLY erased_identities
    ADD CONSTRAINT erased_identities_pkey PRIMARY KEY (identity_key);
ALTER TABLE ONLY identities
    ADD CONSTRAINT identities_pkey PRIMARY KEY (issuer, subject);
ALTER TABLE ONLY invitations
    ADD CONSTRAINT invitations_pkey PRIMARY KEY (secret_hash);
ALTER TABLE ONLY outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY passkeys
    ADD CONSTRAINT passkeys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY people
    ADD CONSTRAINT people_pkey PRIMARY KEY (id);
ALTER TABLE ONLY people
    ADD CONSTRAINT people_username_key UNIQUE (username);
ALTER TABLE ONLY replays
    ADD CONSTRAINT replays_pkey PRIMARY KEY (key);
ALTER TABLE ONLY reports
    ADD CONSTRAINT reports_pkey PRIMARY KEY (resource, fingerprint, state);
ALTER TABLE ONLY requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (id_hash);
ALTER TABLE ONLY revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (fingerprint);
ALTER TABLE ONLY revoked_tokens
    ADD CONSTRAINT revoked_tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY roles
    ADD CONSTRAINT roles_pkey PRIMARY KEY (person_id, role, granted_by);
ALTER TABLE ONLY server_version
    ADD CONSTRAINT server_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sessions
    ADD CONSTRAINT sessions_secret_hash_key UNIQUE (secret_hash);
ALTER TABLE ONLY votes
    ADD CONSTRAINT votes_pkey PRIMARY KEY (approval_id, person_id, decision);
CREATE INDEX approvals_by_deadline ON approvals USING btree (state, deadline);
CREATE INDEX approvals_by_proposal ON approvals USING btree (resource, identifier);
CREATE INDEX approvals_for_history ON approvals USING btree (tenant, audience, created_at, id);
CREATE INDEX approvals_for_inbox ON approvals USING btree (tenant, audience, state, created_at, id);
CREATE INDEX ix_approvals_changed_at ON approvals USING btree (changed_at);
CREATE INDEX ix_approvals_fingerprint ON approvals USING btree (fingerprint);
CREATE INDEX ix_audit_object_id ON audit USING btree (object_id);
CREATE UNIQUE INDEX ix_audit_position ON audit USING btree ("position");
CREATE INDEX ix_audit_request_id ON audit USING btree (request_id);
CREATE INDEX ix_counters_expires_at ON counters USING btree (expires_at);
CREATE INDEX ix_identities_person_id ON identities USING btree (person_id);
CREATE INDEX ix_invitations_expires_at ON invitations USING btree (expires_at);
CREATE INDEX ix_invitations_person_id ON invitations USING btree (person_id);
CREATE INDEX ix_outbox_due_at ON outbox USING btree (due_at);
CREATE INDEX ix_passkeys_person_id ON passkeys USING btree (person_id);
CREATE INDEX ix_people_email ON people USING btree (email);
CREATE INDEX ix_replays_expires_at ON replays USING btree (expires_at);
CREATE INDEX ix_requests_approval_id ON requests USING btree (approval_id);
CREATE INDEX ix_requests_forget_at ON requests USING btree (forget_at);
CREATE INDEX ix_revoked_tokens_expires_at ON revoked_tokens USING btree (expires_at);
CREATE INDEX ix_roles_role ON roles USING btree (role);
CREATE INDEX ix_sessions_expires_at ON sessions USING btree (expires_at);
CREATE INDEX ix_sessions_person_id ON sessions USING btree (person_id);
CREATE UNIQUE INDEX one_approval_per_fingerprint ON approvals USING btree (fingerprint) WHERE ((state)::text <> 'expired'::text);
ALTER TABLE ONLY approvals
    ADD CONSTRAINT approvals_fingerprint_fkey FOREIGN KEY (fingerprint) REFERENCES revisions(fingerprint);
ALTER TABLE ONLY approvals
    ADD CONSTRAINT approvals_named_person_id_fkey FOREIGN KEY (named_person_id) REFERENCES people(id);
ALTER TABLE ONLY identities
    ADD CONSTRAINT identities_person_id_fkey FOREIGN KEY (person_id) REFERENCES people(id);
ALTER TABLE ONLY invitations
    ADD CONSTRAINT invitations_person_id_fkey FOREIGN KEY (person_id) REFERENCES people(id);
ALTER TABLE ONLY invitations
    ADD CONSTRAINT invitations_vouched_by_fkey FOREIGN KEY (vouched_by) REFERENCES passkeys(id);
ALTER TABLE ONLY passkeys
    ADD CONSTRAINT passkeys_person_id_fkey FOREIGN KEY (person_id) REFERENCES people(id);
ALTER TABLE ONLY requests
    ADD CONSTRAINT requests_approval_id_fkey FOREIGN KEY (approval_id) REFERENCES approvals(id);
ALTER TABLE ONLY requests
    ADD CONSTRAINT requests_named_person_id_fkey FOREIGN KEY (named_person_id) REFERENCES people(id);
ALTER TABLE ONLY roles
    ADD CONSTRAINT roles_person_id_fkey FOREIGN KEY (person_id) REFERENCES people(id);
ALTER TABLE ONLY sessions
    ADD CONSTRAINT sessions_passkey_id_fkey FOREIGN KEY (passkey_id) REFERENCES passkeys(id);
ALTER TABLE ONLY sessions
    ADD CONSTRAINT sessions_person_id_fkey FOREIGN KEY (person_id) REFERENCES people(id);
ALTER TABLE ONLY votes
    ADD CONSTRAINT votes_approval_id_fkey FOREIGN KEY (approval_id) REFERENCES approvals(id);
ALTER TABLE ONLY votes
    ADD CONSTRAINT votes_passkey_id_fkey FOREIGN KEY (passkey_id) REFERENCES passkeys(id);
ALTER TABLE ONLY votes
    ADD CONSTRAINT votes_person_id_fkey FOREIGN KEY (person_id) REFERENCES people(id);
