from textcnn_service.cli import main

main(prog_name="textcnn")
