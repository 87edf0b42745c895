package profile

// osbaServices are the service ids of Open Service Broker for Azure v1.8.
var osbaServices = map[string]bool{
	"66130ee7-451b-4c61-8b78-d5c426a06f3e": true, // azure-appinsights
	"5f5252a0-6922-4a0c-a755-f9be70d7c79b": true, // azure-cosmosdb-graph-account
	"8797a079-5346-4e84-8018-b7d5ea5c0e3a": true, // azure-cosmosdb-mongo-account
	"58d9fbbd-7041-4dbe-aabe-6268cd31de84": true, // azure-cosmosdb-sql
	"6330de6f-a561-43ea-a15e-b99f44d183e6": true, // azure-cosmosdb-sql-account
	"87c5132a-6d76-40c6-9621-0c7b7542571b": true, // azure-cosmosdb-sql-database
	"37915cad-5259-470d-a7aa-207ba89ada8c": true, // azure-cosmosdb-table-account
	"7bade660-32f1-4fd7-b9e6-d416d975170b": true, // azure-eventhubs
	"afd72c3b-6c2d-40f2-ad0d-d90467989be5": true, // azure-iot-hub
	"d90c881e-c9bb-4e07-a87b-fcfe87e03276": true, // azure-keyvault
	"997b8372-8dac-40ac-ae65-758b4a5075a5": true, // azure-mysql-5-7
	"6704ae59-3eae-49e9-82b4-4cbcc00edf08": true, // azure-mysql-5-7-database
	"30e7b836-199d-4335-b83d-adc7d23a95c2": true, // azure-mysql-5-7-dbms
	"32d3b4e0-e68f-4e96-93d4-35fd380f0874": true, // azure-postgresql-10
	"1fd01042-3b70-4612-ac19-9ced0b2a1525": true, // azure-postgresql-10-database
	"cabd3125-5a13-46ea-afad-a69582af9578": true, // azure-postgresql-10-dbms
	"b43b4bba-5741-4d98-a10b-17dc5cee0175": true, // azure-postgresql-9-6
	"25434f16-d762-41c7-bbdd-8045d7f74ca6": true, // azure-postgresql-9-6-database
	"d3f74b44-79bc-4d1e-bf7d-c247c2b851f9": true, // azure-postgresql-9-6-dbms
	"0346088a-d4b2-4478-aa32-f18e295ec1d9": true, // azure-rediscache
	"6dc44338-2f13-4bc5-9247-5b1b3c5462d3": true, // azure-servicebus-namespace
	"0e93fbb8-7904-43a5-82db-81c7d3886a24": true, // azure-servicebus-queue
	"dc6d1545-4391-4c7e-ac7e-a8463787fb93": true, // azure-servicebus-topic
	"fb9bc99e-0aa9-11e6-8a8a-000d3a002ed5": true, // azure-sql-12-0
	"2bbc160c-e279-4757-a6b6-4c0a4822d0aa": true, // azure-sql-12-0-database
	"b0b2a2f7-9b5e-4692-8b94-24fe2f6a9a8e": true, // azure-sql-12-0-database-from-existing
	"a7454e0e-be2c-46ac-b55f-8c4278117525": true, // azure-sql-12-0-dbms
	"c9bd94e7-5b7d-4b20-96e6-c5678f99d997": true, // azure-sql-12-0-dbms-registered
	"2eb94a7e-5a7c-46f9-b9d2-ff769f215845": true, // azure-sql-12-0-dr-database-pair
	"e18a9861-5740-4e1a-9bd0-6f0fc3e4d12f": true, // azure-sql-12-0-dr-database-pair-from-existing
	"505ae87a-5cd8-4aeb-b7ea-809dd249dc1f": true, // azure-sql-12-0-dr-database-pair-from-existing-primary
	"8480271a-f4c7-4232-b2b7-7f33391728f7": true, // azure-sql-12-0-dr-database-pair-registered
	"00ce53a3-d6c3-4c24-8cb2-3f48d3b161d8": true, // azure-sql-12-0-dr-dbms-pair-registered
	"fb6ce656-c16d-4b48-aff9-286714298af8": true, // azure-storage-blob-container
	"1a5b4582-29a3-48c5-9cac-511fd8c52756": true, // azure-storage-blob-storage-account
	"d799916e-3faf-4bdf-a48b-bf5012a2d38c": true, // azure-storage-blob-storage-account-and-container
	"d10ea062-b627-41e8-a240-543b60030694": true, // azure-storage-general-purpose-v1-storage-account
	"9a3e28fe-8c02-49da-9b35-1b054eb06c95": true, // azure-storage-general-purpose-v2-storage-account
	"8f6c848a-4ce1-4a69-9248-63545d3e7e9c": true, // azure-text-analytics
}
