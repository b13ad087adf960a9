release: python -m gateway db upgrade
web: gunicorn wsgi:app
